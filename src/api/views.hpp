#pragma once

// What the commands that read give back, as JSON.

#include <functional>
#include <string>

#include "api/session.hpp"
#include "base/json_fwd.hpp"

namespace moorage::api {

json::object describe_run(const store::RunEntry& run);
/// With its tasks, its hooks and their jobs.
json::object describe_run(const store::RunEntry& run, const core::RunRecords& records, Time now);
json::object describe_job(const core::RunHeader& run, const core::Job& job);
json::object describe_event(const core::Event& event);

/// The jobs that are open or still searched for, or with `all`, every job. Oldest run first.
void for_each_job(Session& session, bool all,
                  const std::function<void(const store::RunEntry&, const core::Job&)>& visit);
/// The events after `after`. Returns the number of the last.
std::int64_t for_each_event(store::Store& store, core::RunNumber run, std::int64_t after,
                            const std::function<void(const core::Event&)>& visit);

}  // namespace moorage::api
