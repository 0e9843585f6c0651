#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "net/reactor.hpp"

namespace moorage::net {

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  /// Each as `Name: value`.
  std::vector<std::string> headers;
  std::string body;
  /// Nothing is sent or awaited after this.
  Time deadline;
  /// A file of certificates to trust in place of the system's.
  std::string ca_bundle;

  /// To sign with Signature Version 4: `provider:provider:region:service`, and the key pair. The
  /// URL's query must already be sorted and encoded.
  std::string signing_scope;
  std::string key_id;
  std::string secret_key;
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
};

/// Percent-encodes all but RFC 3986's unreserved characters.
std::string url_encode(std::string_view text);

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
