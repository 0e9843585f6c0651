#include "drivers/kubernetes/kubeconfig.hpp"

#include <algorithm>
#include <filesystem>

#include <unistd.h>

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "flow/yaml.hpp"
#include "net/crypto.hpp"
#include "net/program.hpp"
#include "net/url.hpp"

namespace moorage::drivers::kubernetes {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view pod_account = "/var/run/secrets/kubernetes.io/serviceaccount/";
constexpr Duration plugin_patience = 1min;

/// Scalars stay text.
json::value to_json(const flow::Node& node) {
  json::value value =
      node.kind == flow::Node::Kind::scalar ? json::value(node.text) : json::value();
  for (const flow::Node* item : node.items) {
    (value.is_array() ? value.get_array() : value.emplace_array()).push_back(to_json(*item));
  }
  for (const auto& [key, inner] : node.entries) {
    (value.is_object() ? value.get_object() : value.emplace_object())[key->text] = to_json(*inner);
  }
  return value;
}

/// A cluster, a user or a context, and the folder that its paths start from.
struct Entry {
  json::value fields;
  fs::path folder;

  std::string operator[](std::string_view key) const { return text_member(fields, key); }

  /// The content of `key-data`, or of the file that `key` names.
  [[nodiscard]] Result<std::string> pem(const std::string& key) const {
    if (const std::string data = (*this)[key + "-data"]; !data.empty()) {
      const auto bytes = net::from_base64(data);
      return bytes ? Result<std::string>(*bytes)
                   : fail("`{}-data` in the kubeconfig is not base64", key);
    }
    return (*this)[key].empty() ? "" : read_text(folder / (*this)[key]);
  }
};

struct Context {
  Site site;
  Entry cluster;
  Entry user;
};

std::vector<std::string> files_of(const Choice& choice) {
  const std::string list =
      first_of({choice.kubeconfig, setting("KUBECONFIG"), setting("HOME") + "/.kube/config"});
  std::vector<std::string> files;
  for (const auto file : split(list, ':')) {
    // As with kubectl, one of the usual files may be missing.
    if (std::string path(file);
        !path.empty() && (!choice.kubeconfig.empty() || ::access(path.c_str(), F_OK) == 0)) {
      files.push_back(std::move(path));
    }
  }
  return files;
}

Result<std::vector<Entry>> read_files(const std::vector<std::string>& paths) {
  std::vector<Entry> files;
  for (const std::string& path : paths) {
    const auto text = read_file(path, flow::largest_file);
    if (!text) {
      return std::unexpected(text.error());
    }
    flow::Diagnostics diagnostics;
    const flow::Document document(*text, diagnostics);
    if (diagnostics.has_errors()) {
      return fail("{}", trim(diagnostics.print(path)));
    }
    files.push_back({document.root() != nullptr ? to_json(*document.root()) : json::value(),
                     fs::absolute(path).parent_path()});
  }
  return files;
}

/// The first file that has it wins.
Result<Entry> named(const std::vector<Entry>& files, const std::string& kind,
                    const std::string& name) {
  std::vector<std::string> known;
  for (const Entry& file : files) {
    for (const json::value& item : array_member(file.fields, kind + "s")) {
      if (known.emplace_back(text_member(item, "name")) == name) {
        return Entry{member(item, kind), file.folder};
      }
    }
  }
  return fail("the kubeconfig has no {} `{}`{}", kind, name,
              suggestion(name, Words(known.begin(), known.end())));
}

Result<Context> in_cluster() {
  const std::string host = setting("KUBERNETES_SERVICE_HOST");
  if (host.empty()) {
    return fail(
        "no Kubernetes cluster: there is no kubeconfig at $KUBECONFIG or ~/.kube/config, and this "
        "is not a pod");
  }
  const fs::path folder(pod_account);
  return Context{
      .site = {.server = fmt::format("https://{}:{}", host.contains(':') ? "[" + host + "]" : host,
                                     first_of({setting("KUBERNETES_SERVICE_PORT"), "443"})),
               .default_namespace = read_text(folder / "namespace").value_or("")},
      .cluster = {json::object{{"certificate-authority", "ca.crt"}}, folder},
      .user = {json::object{{"tokenFile", "token"}}, folder}};
}

Result<Context> read_context(const Choice& choice) {
  const auto files = read_files(files_of(choice));
  if (!files || (files->empty() && choice.context.empty())) {
    return files ? in_cluster() : std::unexpected(files.error());
  }
  std::string name = choice.context;
  for (const Entry& file : *files) {
    name = first_of({name, file["current-context"]});
  }
  if (name.empty()) {
    return fail("the kubeconfig has no current-context; give the connection a `context`");
  }
  const auto context = named(*files, "context", name);
  const auto cluster = context ? named(*files, "cluster", (*context)["cluster"]) : context;
  const auto user =
      cluster && !(*context)["user"].empty() ? named(*files, "user", (*context)["user"]) : Entry{};
  if (cluster && (*cluster)["server"].empty()) {
    return fail("the kubeconfig's cluster `{}` has no `server`", (*context)["cluster"]);
  }
  const auto server =
      cluster ? net::base_url((*cluster)["server"]) : std::unexpected(cluster.error());
  if (!server || !user) {
    return std::unexpected(server ? user.error() : server.error());
  }
  return Context{{{choice.kubeconfig, name}, *server, (*context)["namespace"]}, *cluster, *user};
}

Result<json::value> run_plugin(net::Io& io, const Context& context, const std::string& ca_pem) {
  const json::value& exec = member(context.user.fields, "exec");
  const std::string command = text_member(exec, "command");
  json::object spec{{"interactive", false}};
  if (text_member(exec, "provideClusterInfo") == "true") {
    spec["cluster"] = json::object{{"server", context.site.server},
                                   {"certificate-authority-data", net::base64(ca_pem)}};
  }
  const json::object info{
      {"apiVersion", member(exec, "apiVersion")}, {"kind", "ExecCredential"}, {"spec", spec}};
  net::Program program{
      .arguments = {command.contains('/') ? (context.user.folder / command).string() : command},
      .variables = {"KUBERNETES_EXEC_INFO=" + json::serialize(info)},
      .deadline = current_time() + plugin_patience};
  std::ranges::transform(array_member(exec, "args"), std::back_inserter(program.arguments),
                         plain_text);
  for (const json::value& variable : array_member(exec, "env")) {
    program.variables.push_back(text_member(variable, "name") + "=" +
                                text_member(variable, "value"));
  }
  const auto printed = net::run_program(io, std::move(program));
  if (!printed) {
    return fail("the kubeconfig's exec plugin failed: {} {}", printed.error().message,
                printed.error().may_pass ? "" : text_member(exec, "installHint"));
  }
  return read_object(printed, fmt::format("the output of `{}`", command));
}

Result<> add_user(net::Io& io, const Context& context, Credentials& credentials) {
  const Entry& user = context.user;
  auto token =
      user["tokenFile"].empty() ? user["token"] : read_text(user.folder / user["tokenFile"]);
  auto certificate = user.pem("client-certificate");
  auto key = user.pem("client-key");
  for (const auto* part : {&token, &certificate, &key}) {
    if (!*part) {
      return std::unexpected(part->error());
    }
  }
  if (token->empty() && certificate->empty() && member(user.fields, "exec").is_object()) {
    const auto reply = run_plugin(io, context, credentials.access.ca_pem);
    if (!reply) {
      return std::unexpected(reply.error());
    }
    token = text_at(*reply, "/status/token");
    certificate = text_at(*reply, "/status/clientCertificateData");
    key = text_at(*reply, "/status/clientKeyData");
    credentials.expires = time_at(*reply, "/status/expirationTimestamp").value_or(never);
    credentials.is_reread = false;
    if (token->empty() && certificate->empty()) {
      return fail("the kubeconfig's exec plugin gave neither a token nor a certificate");
    }
  } else if (token->empty() && certificate->empty() &&
             (!member(user.fields, "auth-provider").is_null() || !user["username"].empty())) {
    return fail(
        "the kubeconfig's user has an auth-provider or a password; moorage takes a token, a "
        "certificate or an exec plugin");
  }
  credentials.access.client_certificate_pem = *certificate;
  credentials.access.client_key_pem = *key;
  if (!user["as"].empty()) {
    credentials.access.headers.push_back("Impersonate-User: " + one_line(user["as"]));
  }
  for (const json::value& group : array_member(user.fields, "as-groups")) {
    credentials.access.headers.push_back("Impersonate-Group: " + one_line(plain_text(group)));
  }
  return token->empty() ? Result<>() : credentials.carry("Authorization", "Bearer ", *token);
}

}  // namespace

bool has_usual_settings() {
  return !files_of({}).empty() || !setting("KUBERNETES_SERVICE_HOST").empty();
}

Result<Site> find_site(const Choice& choice) {
  const auto context = read_context(choice);
  return context ? Result<Site>(context->site) : std::unexpected(context.error());
}

Result<Credentials> find_credentials(net::Io& io, const Choice& choice, const std::string& server) {
  const auto context = read_context(choice);
  const auto authority =
      context ? context->cluster.pem("certificate-authority") : std::unexpected(context.error());
  if (!authority) {
    return std::unexpected(authority.error());
  }
  if (!server.empty() && context->site.server != server) {
    return std::unexpected(Error{fmt::format("the job is on {}, but the kubeconfig now leads to {}",
                                             server, context->site.server),
                                 true});
  }
  const Entry& cluster = context->cluster;
  // A name is taken for every user of the cluster alike, so who we are does not matter to a search.
  Credentials credentials{
      .principal = "a user of the cluster",
      .source = context->site.choice.context.empty()
                    ? "the pod's service account"
                    : "the context " + context->site.choice.context,
      .access = {.ca_pem = *authority,
                 .server_name = cluster["tls-server-name"],
                 .skips_verification = cluster["insecure-skip-tls-verify"] == "true",
                 .proxy = cluster["proxy-url"].empty() ? std::nullopt
                                                       : std::optional(cluster["proxy-url"])},
      .is_reread = true};
  const auto added = add_user(io, *context, credentials);
  return added ? Result<Credentials>(std::move(credentials)) : std::unexpected(added.error());
}

}  // namespace moorage::drivers::kubernetes
