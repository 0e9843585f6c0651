#include "drivers/web_remote.hpp"

#include <algorithm>

namespace moorage::drivers {
namespace {

using Kind = Answer::Kind;

Kind kind_of(long status, const Complaint& complaint) {
  // From 460 up are what load balancers say of a request that they passed on.
  if (status / 100 != 4 || status == 408 || status >= 460 || complaint.is_timeout) {
    return Kind::in_doubt;
  }
  return status == 429 || complaint.is_temporary || complaint.says_expired ? Kind::try_later
                                                                           : Kind::refused;
}

}  // namespace

Answer Reply::failure() const {
  return trouble.value_or(
      Answer::in_doubt(fmt::format("the reply lacks what was asked for: `{}`", text)));
}

Answer Reply::absent_or_failure() const {
  return is_absent ? Answer{.kind = Kind::absent} : failure();
}

Answer Reply::accepted(std::string_view pointer) const {
  const std::string id = value_at(body, pointer).is_structured() ? "" : text_at(body, pointer);
  return id.empty() ? failure() : Answer::seen({.handle = id, .remote_id = one_line(id)});
}

Answer Reply::receipt() const { return is_success() ? Answer{.kind = Kind::received} : failure(); }

// It has succeeded either way; the core says how long its row is worth waiting for.
Answer Reply::with_results(Sighting sighting) const {
  if (trouble) {
    sighting.detail = "its first row could not be read: " + trouble->message;
  }
  const bool may_pass = trouble && trouble->kind != Kind::refused && !was_too_large;
  Answer answer = may_pass ? *trouble : Answer{.kind = Kind::seen};
  answer.sightings.push_back(std::move(sighting));
  return answer;
}

// An empty list is evidence, so nothing else may pass for one.
bool Reply::is_listing(const Listing& listing) const {
  const json::value& items = value_at(body, listing.items);
  return items.is_array() || (items.is_null() && !listing.members.empty() && body.is_object() &&
                              std::ranges::all_of(body.get_object(), [&](const auto& entry) {
                                return is_among(entry.key(), listing.members);
                              }));
}

Page<json::object> Reply::places(const Listing& listing, std::string_view field,
                                 std::string_view pointer) const {
  return page<json::object>(listing, [&](const json::value& item) {
    return json::object{{field, text_at(item, pointer)}};
  });
}

WebRemote::WebRemote(const Link& link, const Facts& facts, Keyring* keyring)
    : Remote(link, facts), endpoint_(text_member(link.target, "endpoint")), keyring_(keyring) {}

Reply WebRemote::get(std::string_view path, net::Parameters query) {
  return send({.url = net::with_query(path, std::move(query))});
}

Reply WebRemote::send_json(std::string method, std::string path, const json::value& body,
                           Time deadline) {
  return send({.method = std::move(method),
               .url = std::move(path),
               .headers = {"Content-Type: application/json"},
               .body = json::serialize(body),
               .deadline = deadline});
}

Reply WebRemote::send(net::HttpRequest request) {
  std::string token;
  if (keyring_ != nullptr) {
    const Credentials* credentials = keyring_->current();
    if (credentials == nullptr) {
      return {.trouble = keyring_->lack()};
    }
    request.access = credentials->access;
    token = credentials->token;
  }
  request.url.insert(0, endpoint_);
  if (request.deadline == Time{}) {
    request.deadline = current_time() + facts().terms.request_timeout;
  }
  finish(request);
  return sort(node().io.fetch(std::move(request)), token);
}

Reply WebRemote::sort(net::HttpResponse response, const std::string& token) {
  if (response.was_malformed && !response.may_have_arrived) {
    return {.trouble = Answer::refused("the URL is not valid: " + response.error)};
  }
  if (response.status == 0) {
    return {.trouble = response.may_have_arrived ? Answer::in_doubt(response.error)
                                                 : Answer::try_later(response.error),
            .was_too_large = response.was_too_large};
  }
  auto body = parse_json(response.body);
  Reply reply{.status = response.status};
  if (reply.is_success()) {
    if (keyring_ != nullptr) {
      keyring_->note_accepted();
    }
    reply.text = std::move(response.body);
    if (body) {
      reply.body = std::move(*body);
    } else {
      reply.trouble = Answer::in_doubt(fmt::format("the reply is not JSON: `{}`", reply.text));
    }
    return reply;
  }
  const Complaint complaint = read_complaint(response, std::move(body).value_or(json::value()));
  reply.error = complaint.name;
  reply.is_absent = complaint.is_absent;
  Answer& trouble = reply.trouble.emplace(kind_of(reply.status, complaint));
  // A complaint about a signature quotes the headers that were signed.
  trouble.message =
      Secrets({{"token", token}})
          .mask(fmt::format("{}{}HTTP {}: {}", complaint.name, complaint.name.empty() ? "" : ", ",
                            reply.status, first_of({complaint.message, response.body})));
  trouble.is_throttled = reply.status == 429 || complaint.is_temporary;
  const bool is_rejected =
      reply.status == 401 || complaint.wants_new_credentials || complaint.says_expired;
  trouble.is_denied =
      !trouble.is_throttled && (is_rejected || reply.status == 403 || complaint.blames_credentials);
  if (is_rejected && keyring_ != nullptr) {
    if (keyring_->note_rejected() && trouble.kind == Kind::refused) {
      trouble.kind = Kind::try_later;
    }
    trouble.message += keyring_->trouble().empty()
                           ? ""
                           : "; and there are no new credentials: " + keyring_->trouble();
  }
  return reply;
}

}  // namespace moorage::drivers
