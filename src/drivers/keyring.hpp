#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/json_fwd.hpp"
#include "core/protocol.hpp"
#include "net/io.hpp"

namespace moorage::drivers {

struct Credentials {
  /// The same for all that a service treats as one caller.
  std::string principal;
  /// For people: "the profile prod".
  std::string source;
  net::Access access;
  /// The secret in `access.headers`, to keep out of messages.
  std::string token;
  Time expires = never;
  /// They come from a file that may be rewritten.
  bool is_reread = false;

  /// Sets `token`, and adds a header that ends with it.
  Result<> carry(std::string_view header, std::string_view before, std::string_view new_token);
};

/// Keeps one identity's credentials fresh, for all the services that use it.
class Keyring {
 public:
  /// Runs on a fiber.
  using Source = std::function<Result<Credentials>()>;

  Keyring(net::Io& io, Source source) : io_(io), source_(std::move(source)) {}

  /// Starts to fetch new ones, if it is time.
  void renew(Time now);
  /// Whether calls can be made, if only to be told what is wrong.
  [[nodiscard]] bool is_ready() const {
    return !is_fetching_ || (current() != nullptr && !is_suspect_);
  }
  /// For a fiber.
  void wait_until_ready();

  /// Null if there are none, or they have expired.
  [[nodiscard]] const Credentials* current() const;
  [[nodiscard]] std::string principal() const { return latest_ ? latest_->principal : "nobody"; }
  /// The answer to a call, when there are none.
  [[nodiscard]] core::Answer lack() const;

  /// Why the latest try for new ones failed; empty if it did not.
  [[nodiscard]] const std::string& trouble() const { return error_.message; }

  void note_accepted() {
    has_worked_ = true;
    is_suspect_ = false;
  }
  /// Has them renewed early. Returns whether that may help.
  bool note_rejected();

 private:
  void fetch();

  net::Io& io_;
  Source source_;
  std::optional<Credentials> latest_;
  Error error_;
  Time fetched_;
  Time renew_at_;
  bool is_fetching_ = false;
  /// They were rejected, so calls would do better to wait for the next.
  bool is_suspect_ = false;
  bool has_worked_ = false;
};

/// By a name that says whose they are.
using Keyrings = std::map<std::string, Keyring>;

/// What a service that hands out credentials said in refusing, in JSON or XML.
std::string refusal_in(std::string_view body);
/// The text of the first element with this name. It is for flat XML, such as STS speaks.
std::string xml_element(std::string_view xml, std::string_view name);

/// Asks a service that hands out credentials, which `name` names in errors, where `secret` is
/// masked. A request with a deadline of its own is a probe: silence is then not an error that
/// `may_pass`.
Result<std::string> ask(net::Io& io, std::string_view name, net::HttpRequest request,
                        const std::string& secret = "");
Result<json::value> ask_for_json(net::Io& io, std::string_view name, net::HttpRequest request,
                                 const std::string& secret = "");
/// From a number of seconds in a reply; an hour if it has none.
Time expiry_after(const json::value& reply, std::string_view pointer);
/// A JSON object from text that may hold credentials, and so is never quoted.
Result<json::value> read_object(const Result<std::string>& text, std::string_view name);

}  // namespace moorage::drivers
