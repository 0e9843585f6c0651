#include "net/http.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include <curl/curl.h>
#include <sys/epoll.h>

#include "base/text.hpp"
#include "net/url.hpp"

namespace moorage::net {
namespace {

using List = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

struct Transfer {
  HttpRequest request;
  HttpClient::Callback done;
  HttpResponse response;
  List headers{nullptr, curl_slist_free_all};
  List route{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> error{};
  int tries = 0;

  void set(CURLoption option, auto value) { curl_easy_setopt(easy.get(), option, value); }
};

std::size_t on_body(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  std::string& body = static_cast<Transfer*>(context)->response.body;
  body.append(bytes, count);
  return body.size() <= HttpClient::largest_response ? count : 0;
}

std::size_t on_header(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  const std::string_view line(bytes, count);
  if (const auto colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<Transfer*>(context)->response.headers[lower_case(line.substr(0, colon))] =
        trim(line.substr(colon + 1));
  }
  return count;
}

/// Called just before a request is written. When a reused connection dies without a reply, libcurl
/// would send the request again by itself; but every send must be in the ledger first. Nor may a
/// process that was suspended send one past its deadline.
int before_request(void* context, char* /*address*/, char* /*own_address*/, int /*port*/,
                   int /*own_port*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.tries > 0 || current_time() >= transfer.request.deadline) {
    return CURL_PREREQFUNC_ABORT;
  }
  ++transfer.tries;
  return CURL_PREREQFUNC_OK;
}

void append(List& list, const std::string& item) {
  list.reset(curl_slist_append(list.release(), item.c_str()));
}

void configure_tls(Transfer& transfer) {
  Access& access = transfer.request.access;
  for (const auto& [option, pem] : {std::pair{CURLOPT_CAINFO_BLOB, &access.ca_pem},
                                    std::pair{CURLOPT_SSLCERT_BLOB, &access.client_certificate_pem},
                                    std::pair{CURLOPT_SSLKEY_BLOB, &access.client_key_pem}}) {
    if (curl_blob blob{pem->data(), pem->size(), CURL_BLOB_COPY}; !pem->empty()) {
      transfer.set(option, &blob);
    }
  }
  static const std::string usual_bundle = first_of(
      {setting("REQUESTS_CA_BUNDLE"), setting("CURL_CA_BUNDLE"), setting("SSL_CERT_FILE")});
  const std::string bundle = first_of({access.ca_bundle, usual_bundle});
  if (!bundle.empty() || !access.ca_pem.empty()) {
    transfer.set(CURLOPT_CAINFO, access.ca_pem.empty() ? bundle.c_str() : nullptr);
    transfer.set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (!usual_bundle.empty()) {
    transfer.set(CURLOPT_PROXY_CAINFO, usual_bundle.c_str());
  }
  if (access.skips_verification) {
    transfer.set(CURLOPT_SSL_VERIFYPEER, 0L);
    transfer.set(CURLOPT_SSL_VERIFYHOST, 0L);
  }
  // libcurl verifies the URL's host: so ask for the name, and connect to the address.
  if (std::string& url = transfer.request.url; !access.server_name.empty()) {
    append(transfer.route, fmt::format("::{}:", host_of(url)));
    transfer.set(CURLOPT_CONNECT_TO, transfer.route.get());
    url = with_host(url, access.server_name);
  }
}

void configure(Transfer& transfer) {
  const HttpRequest& request = transfer.request;
  const auto set = [&](CURLoption option, auto value) { transfer.set(option, value); };
  for (const auto* headers : {&request.headers, &request.access.headers}) {
    for (const auto& header : *headers) {
      append(transfer.headers, header);
    }
  }
  configure_tls(transfer);
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_HTTPHEADER, transfer.headers.get());
  set(CURLOPT_USERAGENT, "moorage/" MOORAGE_VERSION);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT_MS,
      static_cast<long>(std::max(request.deadline - current_time(), 1ms).count()));
  set(CURLOPT_ERRORBUFFER, transfer.error.data());
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_PREREQFUNCTION, before_request);
  set(CURLOPT_PREREQDATA, &transfer);
  if (request.method == "POST" || !request.body.empty()) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.c_str());
  }
  if (request.method != "POST") {
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  }
  if (request.access.proxy) {
    set(CURLOPT_PROXY, request.access.proxy->c_str());
    set(CURLOPT_NOPROXY, "");
  }
  if (!request.signing_scope.empty()) {
    set(CURLOPT_AWS_SIGV4, request.signing_scope.c_str());
    set(CURLOPT_USERNAME, request.access.key_id.c_str());
    set(CURLOPT_PASSWORD, request.access.secret_key.c_str());
  }
}

void complete(Transfer& transfer, CURLcode result) {
  HttpResponse& response = transfer.response;
  response.may_have_arrived = transfer.tries > 0;
  response.was_malformed = result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL;
  if (result == CURLE_OK) {
    curl_easy_getinfo(transfer.easy.get(), CURLINFO_RESPONSE_CODE, &response.status);
  } else if (result == CURLE_ABORTED_BY_CALLBACK) {
    response.error = transfer.tries > 0 ? "the connection closed with no reply"
                                        : "its deadline passed before it was sent";
  } else if (result == CURLE_WRITE_ERROR) {
    response.was_too_large = true;
    response.error =
        fmt::format("the reply is larger than {} MiB", HttpClient::largest_response >> 20);
  } else {
    response.error =
        transfer.error.front() != '\0' ? transfer.error.data() : curl_easy_strerror(result);
  }
  transfer.done(std::move(response));
}

}  // namespace

class HttpClient::Multi {
 public:
  explicit Multi(Reactor& reactor) : reactor_(reactor), handle_(curl_multi_init()) {
    curl_multi_setopt(handle_, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(handle_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(handle_, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(handle_, CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(handle_, CURLMOPT_MAXCONNECTS, 128L);
  }
  Multi(const Multi&) = delete;
  Multi& operator=(const Multi&) = delete;
  ~Multi() {
    for (const auto& [easy, transfer] : transfers_) {
      curl_multi_remove_handle(handle_, easy);
    }
    transfers_.clear();
    curl_multi_cleanup(handle_);
    reactor_.set_alarm(this, never, {});
  }

  void add(std::unique_ptr<Transfer> transfer) {
    CURL* easy = transfer->easy.get();
    transfers_.emplace(easy, std::move(transfer));
    curl_multi_add_handle(handle_, easy);
  }

 private:
  static int on_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* context,
                       void* /*own*/) {
    auto& self = *static_cast<Multi*>(context);
    if (what == CURL_POLL_REMOVE) {
      self.reactor_.forget(socket);
      return 0;
    }
    const std::uint32_t wanted =
        (what != CURL_POLL_OUT ? EPOLLIN : 0U) | (what != CURL_POLL_IN ? EPOLLOUT : 0U);
    self.reactor_.watch(socket, wanted, [&self, socket](std::uint32_t ready) {
      self.act(socket, ((ready & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                           ((ready & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
                           ((ready & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0));
    });
    return 0;
  }

  static int on_timer(CURLM* /*multi*/, long milliseconds, void* context) {
    auto& self = *static_cast<Multi*>(context);
    // Our clock rounds down, and libcurl does nothing if it is called early.
    const Duration delay(milliseconds == 0 ? 0 : milliseconds + 1);
    self.reactor_.set_alarm(&self, milliseconds < 0 ? never : current_time() + delay,
                            [&self] { self.act(CURL_SOCKET_TIMEOUT, 0); });
    return 0;
  }

  void act(curl_socket_t socket, int ready) {
    int count = 0;
    curl_multi_socket_action(handle_, socket, ready, &count);
    while (const CURLMsg* message = curl_multi_info_read(handle_, &count)) {
      const CURLcode result = message->data.result;
      const auto finished = transfers_.extract(message->easy_handle);
      curl_multi_remove_handle(handle_, finished.key());
      complete(*finished.mapped(), result);
    }
  }

  Reactor& reactor_;
  CURLM* handle_;
  std::unordered_map<CURL*, std::unique_ptr<Transfer>> transfers_;
};

HttpClient::HttpClient(Reactor& reactor) : reactor_(reactor) {}
HttpClient::~HttpClient() = default;

void HttpClient::send(HttpRequest request, Callback done) {
  if (!multi_) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    multi_ = std::make_unique<Multi>(reactor_);
  }
  const auto is_one_line = [](const std::string& header) {
    return header.find_first_of("\r\n") == std::string::npos;
  };
  ensure(std::ranges::all_of(request.headers, is_one_line) &&
             std::ranges::all_of(request.access.headers, is_one_line),
         "a header is one line");
  auto transfer = std::make_unique<Transfer>(std::move(request), std::move(done));
  configure(*transfer);
  multi_->add(std::move(transfer));
}

}  // namespace moorage::net
