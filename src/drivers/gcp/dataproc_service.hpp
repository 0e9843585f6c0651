#pragma once

// What Dataproc's jobs and batches share. For both, the key is the id and the handle.

#include "drivers/gcp/gcp_service.hpp"

namespace moorage::drivers::gcp {

class DataprocService : public GcpService {
 public:
  explicit DataprocService(const Link& link) : GcpService(link, service_facts) {}

  /// Asking for it by id is the search.
  Answer find(const Call& call, const json::value& request) final { return poll(call, request); }

  /// Nothing lists across regions.
  Page<json::object> places(const std::string& page) final {
    return lack_of(place({}), "region") ? Page<json::object>{} : GcpService::places(page);
  }

  static Result<json::object> locate_api(const Connection& connection,
                                         const core::Errand& /*errand*/) {
    return locate("dataproc", connection);
  }

 protected:
  /// Each region has a host of its own.
  [[nodiscard]] std::string root(const Place& place) const {
    return unless_endpoint(fmt::format(
               "https://{}dataproc.googleapis.com",
               place.location == "global" || !place.is_well_formed() ? "" : place.location + "-")) +
           "/v1";
  }

  /// `pointer` is to something that only a true reply has.
  static Answer accepted(const Call& call, const Reply& reply, std::string_view pointer) {
    const bool is_taken = reply.error == "ALREADY_EXISTS" && call.sends > 1;
    return is_taken || !text_at(reply.body, pointer).empty() ? Answer::seen({call.key, call.key})
                                                             : reply.failure();
  }

 private:
  // Submits and cancels share one quota.
  static constexpr Facts service_facts{.terms = {.guard = core::Guard::own_id,
                                                 .retention = 24h * 7,
                                                 .shortest_poll = 250ms,
                                                 .longest_poll = 15s},
                                       .submit = {3, 30},
                                       .poll = {50},
                                       .find = {10, 20},
                                       .cancel = {3, 30}};
};

}  // namespace moorage::drivers::gcp
