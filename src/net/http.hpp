#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "net/reactor.hpp"

namespace moorage::net {

/// How to get at a server, and who to be there.
struct Access {
  /// Each as `Name: value`.
  std::vector<std::string> headers;
  /// A key pair for Signature Version 4.
  std::string key_id;
  std::string secret_key;

  /// Certificates to trust in place of the usual ones: a file, or their PEM.
  std::string ca_bundle;
  std::string ca_pem;
  std::string client_certificate_pem;
  std::string client_key_pem;
  /// The name to expect of the server, if it is not the URL's.
  std::string server_name;
  bool skips_verification = false;
  /// In place of the environment's; empty for none.
  std::optional<std::string> proxy;
};

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  /// Each as `Name: value`.
  std::vector<std::string> headers;
  std::string body;
  /// Nothing is sent or awaited after this.
  Time deadline;
  Access access;
  /// To sign it: `provider:provider:region:service`. The query must be as `encode_query` leaves it.
  std::string signing_scope;
};

struct HttpResponse {
  /// 0 if no whole response came, and then `error` says why.
  long status = 0;
  /// By lower-case name.
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;
  std::string error;
  /// False only if it is certain that the server got no request.
  bool may_have_arrived = true;
  bool was_too_large = false;
  /// It could never be sent.
  bool was_malformed = false;
};

/// Makes HTTP calls on a reactor. It verifies TLS, follows no redirects and repeats nothing.
class HttpClient {
 public:
  using Callback = std::function<void(HttpResponse)>;
  static constexpr std::size_t largest_response = std::size_t{64} << 20;

  explicit HttpClient(Reactor& reactor);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  /// `done` is called once, unless the client is destroyed first.
  void send(HttpRequest request, Callback done);

 private:
  class Multi;
  Reactor& reactor_;
  /// Made on first use, as starting TLS costs more than a small flow does.
  std::unique_ptr<Multi> multi_;
};

}  // namespace moorage::net
