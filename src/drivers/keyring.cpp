#include "drivers/keyring.hpp"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

#include "base/json.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "net/url.hpp"

namespace moorage::drivers {
namespace {

constexpr Duration renewal_lead = 15min;
constexpr Duration reread_interval = 5s;
constexpr Duration shortest_interval = 1s;
constexpr Duration longest_retry = 30s;
constexpr Duration patience = 15s;

}  // namespace

Result<> Credentials::carry(std::string_view header, std::string_view before,
                            std::string_view new_token) {
  token = trim(new_token);
  const auto line = net::header_line(header, std::string(before) + token);
  if (!line || token.empty()) {
    return fail("{} gave no usable token", source);
  }
  access.headers.push_back(*line);
  return {};
}

void Keyring::renew(Time now) {
  if (now >= renew_at_ && !std::exchange(is_fetching_, true)) {
    io_.spawn([this] { fetch(); });
  }
}

void Keyring::fetch() {
  auto fetched = source_();
  const Time now = fetched_ = current_time();
  is_fetching_ = false;
  if (!fetched) {
    error_ = std::move(fetched.error());
    const Duration left = current() != nullptr ? current()->expires - now : 0ms;
    renew_at_ = now + std::clamp(left / 4, shortest_interval, longest_retry);
    return;
  }
  error_ = {};
  is_suspect_ = false;
  latest_ = std::move(*fetched);
  // If they seem to have expired already, it may be our clock that is wrong.
  latest_->expires = std::max(latest_->expires, now + (2 * shortest_interval));
  renew_at_ = latest_->is_reread
                  ? now + reread_interval
                  : latest_->expires - std::min(renewal_lead, (latest_->expires - now) / 2);
}

void Keyring::wait_until_ready() {
  for (renew(current_time()); !is_ready();) {
    io_.sleep_until(current_time() + 10ms);
  }
}

const Credentials* Keyring::current() const {
  return latest_ && current_time() < latest_->expires ? &*latest_ : nullptr;
}

core::Answer Keyring::lack() const {
  using Kind = core::Answer::Kind;
  return {.kind = latest_ || error_.may_pass ? Kind::try_later : Kind::refused,
          .message = first_of({error_.message, "the credentials have expired"}),
          .is_denied = true};
}

bool Keyring::note_rejected() {
  renew_at_ = std::min(renew_at_, fetched_ + shortest_interval);
  is_suspect_ = true;
  renew(current_time());
  return has_worked_;
}

std::string xml_element(std::string_view xml, std::string_view name) {
  const auto start = xml.find(fmt::format("<{}>", name));
  xml = start == std::string_view::npos ? "" : xml.substr(start + name.size() + 2);
  std::string text(trim(xml.substr(0, xml.find('<'))));
  for (const auto& [entity, character] :
       {std::pair{"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}, {"&amp;", "&"}}) {
    boost::replace_all(text, entity, character);
  }
  return text;
}

std::string refusal_in(std::string_view body) {
  const json::value reply = parse_json(body).value_or(json::value());
  const std::string name = first_of(
      {xml_element(body, "Code"), text_member(reply, "error"), text_at(reply, "/error/status")});
  const std::string message =
      first_of({xml_element(body, "Message"), text_at(reply, "/error_description"),
                text_at(reply, "/error/message"), text_at(reply, "/message")});
  return name.empty() || message.empty() ? first_of({name, message, body})
                                         : fmt::format("{}: {}", name, message);
}

Result<std::string> ask(net::Io& io, std::string_view name, net::HttpRequest request,
                        const std::string& secret) {
  const bool is_probe = request.deadline != Time{};
  request.deadline = is_probe ? request.deadline : current_time() + patience;
  net::HttpResponse response = io.fetch(std::move(request));
  if (response.status / 100 == 2) {
    return std::move(response.body);
  }
  if (response.status == 0) {
    return std::unexpected(
        Error{fmt::format("{} cannot be reached: {}", name, response.error), !is_probe});
  }
  const bool may_pass = response.status >= 500 || response.status == 429 ||
                        response.body.contains("Throttling") ||
                        response.body.contains("IDPCommunicationError");
  return std::unexpected(
      Error{fmt::format("{} answered HTTP {}: {}", name, response.status,
                        one_line(Secrets({{"", secret}}).mask(refusal_in(response.body)), 500)),
            may_pass});
}

Result<json::value> ask_for_json(net::Io& io, std::string_view name, net::HttpRequest request,
                                 const std::string& secret) {
  const auto text = ask(io, name, std::move(request), secret);
  auto reply = read_object(text, fmt::format("the reply of {}", name));
  if (text && !reply) {
    reply.error().may_pass = true;
  }
  return reply;
}

Time expiry_after(const json::value& reply, std::string_view pointer) {
  const double seconds = number_at(reply, pointer).value_or(3600);
  return current_time() +
         std::chrono::seconds(seconds > 0 ? static_cast<int>(std::min(seconds, 1e9)) : 0);
}

Result<json::value> read_object(const Result<std::string>& text, std::string_view name) {
  if (!text) {
    return std::unexpected(text.error());
  }
  auto value = parse_json(*text);
  if (!value || !value->is_object()) {
    return fail("{} is {}", name, value ? "not a JSON object" : value.error().message);
  }
  return value;
}

}  // namespace moorage::drivers
