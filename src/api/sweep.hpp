#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "api/services.hpp"
#include "api/session.hpp"

namespace moorage::api {

/// Looks for live jobs that carry this installation's keys and that its ledger does not hold as
/// live.
class Sweep {
 public:
  /// Somewhere that could not be searched.
  struct Gap {
    std::string where;
    std::string message;
    /// The ledger has sent jobs there, so it was no mere guess.
    bool is_known = false;
  };

  Sweep(Session& session, drivers::Connections connections);

  [[nodiscard]] const std::vector<drivers::Stray>& strays() const { return strays_; }
  [[nodiscard]] const std::vector<Gap>& gaps() const { return gaps_; }
  /// Whether it searched everywhere that the ledger knows of, or else anywhere at all that it
  /// tried.
  [[nodiscard]] bool is_complete() const;

  /// Cancels the strays with these ids or keys, and returns their records once they have ended or
  /// `patience` is up. Fails, having done nothing, if any is not a stray.
  Result<std::vector<core::Job>> cancel(const std::vector<std::string>& ids, Duration patience);

 private:
  /// The places that the ledger knows, by driver and target.
  using Itinerary = std::map<std::pair<std::string, std::string>, std::set<std::string>>;

  Itinerary plan(store::Store& store);
  void visit(const std::string& driver, const std::string& target,
             const std::set<std::string>& places, const std::string& prefix);
  void stop(drivers::Stray& stray, Time deadline);

  Services services_;
  std::vector<drivers::Stray> strays_;
  std::vector<Gap> gaps_;
  bool has_tried_remotely_ = false;
  bool has_reached_any_ = false;
};

/// For people: the connection, the region, the application and so on.
std::string describe_place(const std::string& target, const std::string& place);

}  // namespace moorage::api
