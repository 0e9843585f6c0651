#pragma once

// Internal to the AWS drivers.

#include <functional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/text.hpp"
#include "drivers/aws/aws.hpp"

namespace moorage::drivers::aws {

/// A reply from AWS, or the lack of one.
struct Reply {
  /// A JSON object, if the call succeeded.
  json::value body;
  /// AWS's name for the error, if it gave one.
  std::string error;
  /// Set unless the call succeeded.
  std::optional<Answer> trouble;
  bool was_too_large = false;

  /// For a call about one job, where "not found" is an answer of its own.
  [[nodiscard]] Answer absent_or_trouble() const;
};
using OnReply = std::function<void(const Reply&)>;

struct Operation {
  std::string method = "POST";
  /// With its query, sorted and encoded.
  std::string path = "/";
  /// For the JSON protocol: `RedshiftData.ExecuteStatement`.
  std::string target;
  std::string body;
};

/// Calls a second, and how many may go at once.
struct Quota {
  double rate = 1;
  double burst = 1;
};

/// What the AWS drivers share: credentials, signing, the sorting of errors, and listings.
class AwsService : public Service {
 public:
  struct Facts {
    core::Terms terms;
    core::ByVerb<Quota> quotas;
    /// Errors that mean "not now", beyond the throttles that every service has.
    Words capacity_errors;
  };

  AwsService(Link link, Facts facts);

  [[nodiscard]] core::Terms terms() const final { return facts_.terms; }
  [[nodiscard]] net::RateLimit rate_limit(core::Verb verb) const final;
  std::string principal() final;
  void poll(std::vector<Call> calls) final { poll_one(std::move(calls.front())); }

 protected:
  /// How to read a page of a service's jobs.
  struct Listing {
    std::string_view items;
    std::string_view next_token;
    /// The job's id if the item carries our key, and otherwise nothing.
    std::function<std::optional<std::string>(const json::value& item)> match;
  };

  virtual void poll_one(Call call) = 0;

  /// `deadline` defaults to the request timeout from now.
  void send(Operation operation, OnReply done, std::optional<Time> deadline = std::nullopt);
  /// Reads one page, and answers as `find` must.
  void search(Operation page, Listing listing, std::function<void(Answer)> done);
  /// The answer to a submit whose reply has the job's id under `id_member`.
  static Answer accepted(const Reply& reply, std::string_view id_member);

 private:
  [[nodiscard]] Reply sort(const net::HttpResponse& response) const;

  Link link_;
  Facts facts_;
  std::string ca_bundle_;
  Result<Credentials> credentials_;
  Time credentials_read_;
};

template <class Concrete>
std::unique_ptr<Service> open_as(Link link) {
  return std::make_unique<Concrete>(std::move(link));
}

}  // namespace moorage::drivers::aws
