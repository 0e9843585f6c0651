// Workload identity federation: proof of who we are somewhere other than Google.

#include <boost/algorithm/string/replace.hpp>

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "drivers/aws/credentials.hpp"
#include "drivers/gcp/credentials.hpp"
#include "net/crypto.hpp"
#include "net/program.hpp"
#include "net/url.hpp"

namespace moorage::drivers::gcp {
namespace {

Result<std::string> in_format(const Result<std::string>& text, const json::value& source) {
  if (!text || text_at(source, "/format/type") != "json") {
    return text ? std::string(trim(*text)) : text;
  }
  const auto object = read_object(text, "the subject token");
  const std::string field = text_at(source, "/format/subject_token_field_name");
  if (!object || text_member(*object, field).empty()) {
    return object ? fail("the subject token has no `{}`", field) : std::unexpected(object.error());
  }
  return text_member(*object, field);
}

Result<std::string> from_url(net::Io& io, const json::value& source) {
  net::HttpRequest request{.url = text_member(source, "url")};
  for (const auto& header : object_at(source, "/headers")) {
    const auto line = net::header_line(header.key(), plain_text(header.value()));
    if (!line) {
      return line;
    }
    request.headers.push_back(*line);
  }
  return in_format(ask(io, "the source of the subject token", std::move(request)), source);
}

Result<std::string> from_program(net::Io& io, const json::value& account,
                                 const json::value& executable) {
  if (setting("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES") != "1") {
    return fail(
        "it names a program to run; set GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1 to allow that");
  }
  const std::string command = text_member(executable, "command");
  Words words = split(command, ' ');
  std::erase(words, "");
  net::Program program{
      .arguments = {words.begin(), words.end()},
      .variables = {"GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE=" + text_member(account, "audience"),
                    "GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE=" +
                        text_member(account, "subject_token_type"),
                    "GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE=0"},
      .deadline =
          current_time() +
          Duration(parse_number<int>(text_at(executable, "/timeout_millis")).value_or(30000))};
  if (const std::string url = text_member(account, "service_account_impersonation_url");
      !url.empty()) {
    program.variables.push_back("GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL=" +
                                impersonated_by(url));
  }
  if (const std::string file = text_member(executable, "output_file"); !file.empty()) {
    program.variables.push_back("GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE=" + file);
  }
  const auto reply =
      read_object(net::run_program(io, std::move(program)), "the output of its program");
  if (!reply || member(*reply, "success") != true) {
    return reply ? fail("its program failed: {} {}", text_at(*reply, "/code"),
                        text_at(*reply, "/message"))
                 : fail("{}", reply.error().message);
  }
  return first_of({text_member(*reply, "id_token"), text_member(*reply, "saml_response")});
}

/// A signed `GetCallerIdentity`, which Google sends for us. libcurl signs only what it sends
/// itself.
json::object signed_identity_request(const Credentials& keys, const std::string& url,
                                     const std::string& region, const std::string& audience) {
  std::string time = format_time(std::chrono::floor<std::chrono::seconds>(current_time()));
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  const std::string host = url.substr(
      url.find("//") + 2, url.find_first_of("/?", url.find("//") + 2) - url.find("//") - 2);
  std::map<std::string, std::string> headers{
      {"host", host}, {"x-amz-date", time}, {"x-goog-cloud-target-resource", audience}};
  if (!keys.token.empty()) {
    headers["x-amz-security-token"] = keys.token;
  }
  std::string canonical = fmt::format("POST\n/\n{}\n", url.substr(url.find('?') + 1));
  Words names;
  for (const auto& [name, value] : headers) {
    canonical += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
  }
  canonical += fmt::format("\n{}\n{}", join(names, ";"), net::hex(net::sha256("")));
  const std::string scope =
      fmt::format("{}/{}/sts/aws4_request", time.substr(0, time.find('T')), region);
  std::string key = "AWS4" + keys.access.secret_key;
  for (const auto part : split(scope, '/')) {
    key = net::hmac_sha256(key, part);
  }
  const std::string signature =
      net::hex(net::hmac_sha256(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope,
                                                 net::hex(net::sha256(canonical)))));
  headers["Authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                  keys.access.key_id, scope, join(names, ";"), signature);
  json::array listed;
  for (const auto& [name, value] : headers) {
    listed.push_back(json::object{{"key", name}, {"value", value}});
  }
  return {{"url", url}, {"method", "POST"}, {"headers", listed}};
}

Result<std::string> from_aws(net::Io& io, const json::value& account) {
  // Within a partition, any region's STS can vouch for the credentials.
  const std::string region = first_of({setting("AWS_REGION"), setting("AWS_DEFAULT_REGION"),
                                       aws::Profile("")["region"], "us-east-1"});
  const auto keys = aws::find_credentials(io, {.region = region});
  if (!keys) {
    return std::unexpected(keys.error());
  }
  const std::string url = boost::replace_all_copy(
      text_at(account, "/credential_source/regional_cred_verification_url"), "{region}", region);
  if (net::host_of(url).empty()) {
    return fail("its `regional_cred_verification_url` is not a URL");
  }
  return url_encode(json::serialize(
      signed_identity_request(*keys, url, region, text_member(account, "audience"))));
}

}  // namespace

Result<std::string> subject_token(net::Io& io, const json::value& account) {
  const json::value& source = member(account, "credential_source");
  if (text_member(source, "environment_id").starts_with("aws")) {
    return from_aws(io, account);
  }
  if (const std::string file = text_member(source, "file"); !file.empty()) {
    return in_format(read_text(file), source);
  }
  if (!text_member(source, "url").empty()) {
    return from_url(io, source);
  }
  if (const json::value& executable = member(source, "executable"); executable.is_object()) {
    return from_program(io, account, executable);
  }
  return fail("its `credential_source` has no file, url, executable or AWS environment_id");
}

}  // namespace moorage::drivers::gcp
