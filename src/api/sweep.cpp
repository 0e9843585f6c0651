#include "api/sweep.hpp"

#include <algorithm>

#include "api/views.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "drivers/key.hpp"

namespace moorage::api {
namespace {

using core::Verb;
using drivers::Stray;

/// How far back from its latest job the ledger's places are taken to exist still.
constexpr Duration ledger_reach = 24h * 35;

using LiveJobs = std::multimap<std::string, core::Job>;

void add_live_jobs(Session& session, LiveJobs& live) {
  for_each_job(session, false, [&](const store::RunEntry& /*run*/, const core::Job& job) {
    if (job.is_open()) {
      live.emplace(
          job.key,
          core::Job{.driver = job.driver, .handle = job.handle, .remote_id = job.remote_id});
    }
  });
}

bool is_held(const Stray& stray, const LiveJobs& live) {
  const auto [first, last] = live.equal_range(stray.job.key);
  return std::any_of(first, last, [&](const auto& entry) {
    const core::Job& job = entry.second;
    // Under another driver it is work that the job has labelled with its key.
    return job.driver != stray.job.driver || job.handle.empty() || stray.is_retry ||
           job.handle == stray.job.handle || job.remote_id == stray.job.remote_id;
  });
}

/// Whether two targets differ in no more than their connection's name.
bool is_same_way(const std::string& one, const std::string& other) {
  json::object renamed = stored_object(one);
  renamed["connection"] = text_member(stored_object(other), "connection");
  return renamed == stored_object(other);
}

/// Each once, though two connections may lead to it, and a client and its statement as one.
void remove_repeats(std::vector<Stray>& strays) {
  const auto identity = [](const Stray& stray) {
    return std::tie(stray.job.driver, stray.job.key, stray.job.remote_id);
  };
  std::ranges::sort(strays, {}, identity);
  strays.erase(std::ranges::unique(strays, {}, identity).begin(), strays.end());
  std::set<std::string> with_clients;
  const flow::Vocabulary vocabulary = drivers::vocabulary();
  for (const Stray& stray : strays) {
    if (!stray.job.is_local() && vocabulary.drivers.at(stray.job.driver).is_process) {
      with_clients.insert(stray.job.key);
    }
  }
  std::erase_if(strays, [&](const Stray& stray) {
    return stray.job.is_local() && with_clients.contains(stray.job.key);
  });
}

}  // namespace

std::string describe_place(const std::string& target, const std::string& place) {
  const json::value where = stored_object(target);
  const json::value fields = stored_object(first_of({place, "{}"}));
  std::vector<std::string> parts;
  for (const char* pointer :
       {"/connection", "/context", "/project", "/region", "/settings/host", "/settings/dbname"}) {
    parts.push_back(text_at(where, pointer));
  }
  for (const auto& entry : fields.get_object()) {
    if (entry.value().is_string() && std::ranges::count(parts, plain_text(entry.value())) == 0) {
      parts.push_back(plain_text(entry.value()));
    }
  }
  std::erase(parts, "");
  return one_line(join(parts, " "));
}

Sweep::Sweep(Session& session, drivers::Connections connections)
    : services_(session.home(), std::move(connections)) {
  // Both before and after, so that a job that starts or ends meanwhile is not taken for a stray.
  LiveJobs live;
  add_live_jobs(session, live);
  const std::string prefix = drivers::key_prefix(session.store().installation());
  const Itinerary itinerary = plan(session.store());
  net::Io& io = services_.installed().io();
  for (const auto& entry : itinerary) {
    io.spawn([&] { visit(entry.first.first, entry.first.second, entry.second, prefix); });
  }
  io.finish();
  add_live_jobs(session, live);
  std::erase_if(strays_, [&](const Stray& stray) { return is_held(stray, live); });
  remove_repeats(strays_);
  std::ranges::sort(gaps_, {}, &Gap::where);
}

Sweep::Itinerary Sweep::plan(store::Store& store) {
  Itinerary itinerary{{{std::string(flow::process_driver), "{}"}, {}}};
  std::set<std::string> unlistable;
  store.for_each_request(ledger_reach, [&](const std::string& name, const std::string& target,
                                           const std::string& request) {
    const drivers::Driver& driver = *drivers::driver_named(name);
    if (driver.vendor != nullptr) {
      // A place that is itself a secret is left to the service's own list of them.
      const std::string place = drivers::place_of(stored_object(request), driver.place_fields);
      auto& places = itinerary[{name, target}];
      if (!holds_reference(place)) {
        places.insert(place);
      }
    } else if (unlistable.insert(name).second) {
      gaps_.push_back({name, "its jobs cannot be listed"});
    }
  });
  for (const auto& [name, connection] : services_.connections()) {
    // With nothing but an endpoint, it may well be for `http`.
    const bool is_bare =
        connection.settings.size() == 1 && connection["endpoint"].starts_with("http");
    const auto vendors =
        is_bare ? std::vector<const drivers::Vendor*>{} : drivers::vendors_of(connection);
    for (const drivers::Driver* driver : drivers::all_drivers()) {
      if (std::ranges::count(vendors, driver->vendor) == 0) {
        continue;
      }
      if (const auto target = services_.installed().locate({driver->name, name})) {
        if (std::ranges::none_of(itinerary, [&](const auto& entry) {
              return entry.first.first == driver->name && is_same_way(entry.first.second, *target);
            })) {
          itinerary[{std::string(driver->name), *target}];
        }
      } else {
        gaps_.push_back(
            {std::string(trim(fmt::format("{} {}", driver->name, name))), target.error().message});
      }
    }
  }
  return itinerary;
}

void Sweep::visit(const std::string& driver, const std::string& target,
                  const std::set<std::string>& places, const std::string& prefix) {
  drivers::Survey survey =
      services_.installed().service(driver, target).survey(prefix, {places.begin(), places.end()});
  for (Stray& stray : survey.strays) {
    stray.job.driver = driver;
    stray.job.target = target;
    stray.job.state = core::JobState::active;
    strays_.push_back(std::move(stray));
  }
  for (auto& [place, message] : survey.gaps) {
    gaps_.push_back({std::string(trim(fmt::format("{} {}", driver, describe_place(target, place)))),
                     std::move(message), places.contains(place)});
  }
  if (driver != flow::process_driver) {
    has_tried_remotely_ = true;
    has_reached_any_ |= survey.was_reached;
  }
}

bool Sweep::is_complete() const {
  return std::ranges::none_of(gaps_, &Gap::is_known) &&
         (has_reached_any_ || !has_tried_remotely_ || gaps_.empty());
}

Result<std::vector<core::Job>> Sweep::cancel(const std::vector<std::string>& ids,
                                             Duration patience) {
  std::set<Stray*> chosen;
  for (const std::string& id : ids) {
    bool is_found = false;
    for (Stray& stray : strays_) {
      if (id == stray.job.remote_id || id == stray.job.key) {
        chosen.insert(&stray);
        is_found = true;
      }
    }
    if (!is_found) {
      return fail(
          "`{}` is not among the forgotten jobs that `moorage sweep` lists, so nothing was "
          "cancelled",
          one_line(id));
    }
  }
  net::Io& io = services_.installed().io();
  for (const Time deadline = current_time() + patience; Stray * stray : chosen) {
    io.spawn([this, stray, deadline] { stop(*stray, deadline); });
  }
  io.finish();
  std::vector<core::Job> jobs;
  std::ranges::transform(chosen, std::back_inserter(jobs), &Stray::job);
  return jobs;
}

// By the same rules as any job, only with no run and no store behind them.
void Sweep::stop(Stray& stray, Time deadline) {
  core::Job& job = stray.job;
  net::Io& io = services_.installed().io();
  drivers::Service& service = services_.installed().service(job.driver, job.target);
  job.created = current_time();
  core::Custody custody(job, service.terms(), job.created);
  custody.stop(core::Intent::cancel, job.created);
  while (job.is_open() && current_time() < deadline) {
    const Time now = current_time();
    const auto turn = [&](Verb verb) {
      return std::max(custody.due(verb, now), service.rate_limit(verb).ready_at());
    };
    const Verb verb = std::max(turn(Verb::cancel), now) <= std::max(turn(Verb::poll), now)
                          ? Verb::cancel
                          : Verb::poll;
    service.get_ready(now);
    if (turn(verb) > now || !service.is_ready()) {
      io.sleep_until(std::clamp(turn(verb), now + 5ms, std::max(deadline, now + 5ms)));
      continue;
    }
    custody.take_due(verb, now);
    custody.begin(verb, service.principal(), now);
    service.rate_limit(verb).take(now);
    drivers::Call call = drivers::Call::about(job, custody);
    call.run_folder = stray.run_folder;
    call.report = [](const core::Answer& /*answer*/) {};
    core::Answer answer;
    io.await([&](const std::function<void()>& done) {
      call.reply = [&answer, done](core::Answer given) {
        answer = std::move(given);
        done();
      };
      service.make(verb, {call});
    });
    custody.answer(verb, std::move(answer), current_time());
    if (custody.needs_a_person(current_time())) {
      return;
    }
  }
  if (!job.is_open()) {
    service.release(drivers::Call::about(job, custody));
  }
}

}  // namespace moorage::api
