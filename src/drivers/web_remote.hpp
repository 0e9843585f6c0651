#pragma once

// What the drivers that speak JSON over HTTP share: sending, and the sorting of what comes back.

#include <functional>
#include <string>

#include "drivers/remote.hpp"
#include "net/url.hpp"

namespace moorage::drivers {

/// A reply, or the lack of one.
struct Reply {
  /// Null unless the call succeeded.
  json::value body;
  /// As it came.
  std::string text;
  long status = 0;
  /// The service's name for the error, if it gave one.
  std::string error;
  /// Set unless the call succeeded, with JSON.
  std::optional<Answer> trouble;
  /// The service itself says that there is no such thing.
  bool is_absent = false;
  bool was_too_large = false;

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
  /// The answer when the body lacks what was wanted.
  [[nodiscard]] Answer failure() const;
  /// The same for a call about one job, where "not found" is an answer of its own.
  [[nodiscard]] Answer absent_or_failure() const;
  /// The answer to a submit whose reply has the job's id at `pointer`.
  [[nodiscard]] Answer accepted(std::string_view pointer) const;
  /// The answer to a cancel.
  [[nodiscard]] Answer receipt() const;
  /// The answer to a poll of a job that has ended, when this is the reply to asking for its row.
  [[nodiscard]] Answer with_results(Sighting sighting) const;

  /// Where a listing has its items and its next token.
  struct Listing {
    std::string_view items;
    std::string_view next;
    /// Set if the service leaves an empty list out: the names that its reply can have at all.
    std::string_view members;
  };
  template <class Item>
  Page<Item> page(const Listing& listing,
                  const std::function<Item(const json::value&)>& read) const {
    if (!is_listing(listing)) {
      return {.trouble = failure(), .is_gone = is_absent};
    }
    Page<Item> page{.next = listing.next.empty() ? "" : text_at(body, listing.next)};
    for (const json::value& item : array_at(body, listing.items)) {
      page.items.push_back(read(item));
    }
    return page;
  }
  /// A listing of places: each is the `field` of a request, which an item has at `pointer`.
  [[nodiscard]] Page<json::object> places(const Listing& listing, std::string_view field,
                                          std::string_view pointer) const;
  [[nodiscard]] bool is_listing(const Listing& listing) const;
};

/// What a service says in refusing.
struct Complaint {
  std::string name;
  std::string message;
  bool is_absent = false;
  /// It is throttling us, or is full.
  bool is_temporary = false;
  /// It may have done the work anyway.
  bool is_timeout = false;
  bool blames_credentials = false;
  /// Others of the same kind might work.
  bool wants_new_credentials = false;
  bool says_expired = false;
};

class WebRemote : public Remote {
 public:
  WebRemote(const Link& link, const Facts& facts, Keyring* keyring);

  Keyring* keyring() final { return keyring_; }

 protected:
  /// The URL is taken from the target's `endpoint`, and the deadline defaults to the request
  /// timeout.
  Reply send(net::HttpRequest request);
  Reply get(std::string_view path, net::Parameters query = {});
  Reply send_json(std::string method, std::string path, const json::value& body,
                  Time deadline = {});

  /// `body` is null if the reply is not JSON.
  [[nodiscard]] virtual Complaint read_complaint(const net::HttpResponse& response,
                                                 const json::value& body) const = 0;
  /// The last word on a request before it leaves.
  virtual void finish(net::HttpRequest& /*request*/) const {}

 private:
  Reply sort(net::HttpResponse response, const std::string& token);

  std::string endpoint_;
  Keyring* keyring_;
};

}  // namespace moorage::drivers
