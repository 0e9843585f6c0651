#include "engine/call_queue.hpp"

#include <algorithm>

namespace moorage::engine {

using core::all_verbs;
using core::Verb;

std::size_t CallQueue::Lines::batch(Verb verb) const {
  return verb == Verb::poll ? service->poll_batch() : 1;
}

Time CallQueue::Lines::ready_at(Verb verb) const {
  const Line& line = by_verb[verb];
  const bool is_full = line.in_flight >= service->concurrency() * batch(verb);
  return line.is_empty() || is_full ? never : line.limit.ready_at();
}

CallQueue::Lines& CallQueue::lines_of(drivers::Service& service) {
  const auto found = std::ranges::find(services_, &service, &Lines::service);
  if (found != services_.end()) {
    return *found;
  }
  Lines& lines = services_.emplace_back(&service);
  for (const Verb verb : all_verbs) {
    lines.by_verb[verb].limit = service.rate_limit(verb);
  }
  return lines;
}

void CallQueue::push(drivers::Service& service, Verb verb, Ticket ticket, bool is_urgent) {
  Line& line = lines_of(service).by_verb[verb];
  (is_urgent ? line.urgent : line.waiting).push_back(ticket);
}

std::vector<Dispatch> CallQueue::take(
    Time now, const std::function<bool(drivers::Service&, Verb, const Ticket&)>& begin) {
  std::vector<Dispatch> dispatches;
  for (const Verb verb : all_verbs) {
    for (Lines& lines : services_) {
      Line& line = lines.by_verb[verb];
      while (lines.ready_at(verb) <= now) {
        Dispatch dispatch{.service = lines.service, .verb = verb};
        while (!line.is_empty() && dispatch.tickets.size() < lines.batch(verb)) {
          if (const Ticket ticket = line.pop(); begin(*lines.service, verb, ticket)) {
            dispatch.tickets.push_back(ticket);
          }
        }
        if (!dispatch.tickets.empty()) {
          line.limit.take(now);
          line.in_flight += dispatch.tickets.size();
          dispatches.push_back(std::move(dispatch));
        }
      }
    }
  }
  return dispatches;
}

Ticket CallQueue::Line::pop() {
  auto& from = urgent.empty() ? waiting : urgent;
  const Ticket ticket = from.front();
  from.pop_front();
  return ticket;
}

void CallQueue::finish(drivers::Service& service, Verb verb) {
  --lines_of(service).by_verb[verb].in_flight;
}

Time CallQueue::next_alarm() const {
  Time next = never;
  for (const Lines& lines : services_) {
    for (const Verb verb : all_verbs) {
      next = std::min(next, lines.ready_at(verb));
    }
  }
  return next;
}

std::size_t CallQueue::in_flight() const {
  std::size_t count = 0;
  for (const Lines& lines : services_) {
    for (const Line& line : lines.by_verb.values) {
      count += line.in_flight;
    }
  }
  return count;
}

}  // namespace moorage::engine
