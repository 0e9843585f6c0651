#include "engine/call_queue.hpp"

#include <algorithm>

namespace moorage::engine {

using core::all_verbs;
using core::Verb;

/// How long after one batch we wait for the next to fill.
constexpr Duration gathering = 250ms;

std::size_t CallQueue::Lines::batch(Verb verb) const {
  return verb == Verb::poll ? service->poll_batch() : 1;
}

Time CallQueue::Lines::ready_at(Verb verb) const {
  const Line& line = by_verb[verb];
  const bool is_full = line.in_flight >= service->concurrency() * batch(verb);
  if (line.is_empty() || is_full || !service->is_ready()) {
    return never;
  }
  const bool may_grow = line.urgent.empty() && line.waiting.size() < batch(verb);
  return std::max(service->rate_limit(verb).ready_at(),
                  may_grow ? line.last_taken + gathering : Time{});
}

CallQueue::Lines& CallQueue::lines_of(drivers::Service& service) {
  const auto found = std::ranges::find(services_, &service, &Lines::service);
  return found != services_.end() ? *found : services_.emplace_back(&service);
}

void CallQueue::push(drivers::Service& service, Verb verb, Ticket ticket, bool is_urgent) {
  Line& line = lines_of(service).by_verb[verb];
  (is_urgent ? line.urgent : line.waiting).push_back(ticket);
}

std::vector<Dispatch> CallQueue::take(
    Time now, const std::function<bool(drivers::Service&, Verb, const Ticket&)>& begin) {
  for (const Lines& lines : services_) {
    if (!std::ranges::all_of(lines.by_verb.values, &Line::is_empty)) {
      lines.service->get_ready(now);
    }
  }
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
          lines.service->rate_limit(verb).take(now);
          line.last_taken = now;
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

bool CallQueue::is_releasing() const {
  return std::ranges::any_of(services_,
                             [](const Lines& lines) { return lines.service->is_releasing(); });
}

bool CallQueue::is_busy() const {
  return is_releasing() || std::ranges::any_of(services_, [](const Lines& lines) {
           return !lines.service->is_ready() ||
                  std::ranges::any_of(lines.by_verb.values,
                                      [](const Line& line) { return line.in_flight > 0; });
         });
}

}  // namespace moorage::engine
