#include "base/secrets.hpp"

#include <algorithm>

#include <unistd.h>

#include "base/json.hpp"
#include "base/text.hpp"

namespace moorage {
namespace {

/// The lines of a longer secret are masked by themselves too, but for the likes of `}`.
constexpr std::size_t shortest_masked_line = 8;

}  // namespace

void replace_references(json::value& value,
                        const std::function<std::string(std::string_view)>& replacement) {
  if (auto* object = value.if_object()) {
    for (auto& entry : *object) {
      replace_references(entry.value(), replacement);
    }
  } else if (auto* array = value.if_array()) {
    for (auto& item : *array) {
      replace_references(item, replacement);
    }
  } else if (value.is_string() && std::string_view(value.get_string()).contains('\0')) {
    std::string replaced;
    bool is_name = false;
    for (const auto piece : split(value.get_string(), '\0')) {
      replaced += is_name ? replacement(piece) : std::string(piece);
      is_name = !is_name;
    }
    value = replaced;
  }
}

std::string secret_reference(std::string_view name) { return fmt::format("{0}{1}{0}", '\0', name); }

void spell_references(json::value& request) {
  replace_references(request, [](std::string_view name) {
    return fmt::format("${{{{ {}{} }}}}", name.starts_with(job_reference_prefix) ? "" : "secrets.",
                       name);
  });
}

bool is_own_credential(std::string_view variable) {
  return variable.starts_with(secret_variable_prefix) || variable == "MOORAGE_STORE" ||
         variable == "MOORAGE_TOKEN";
}

std::string Masker::feed(std::string_view bytes) {
  held_ += bytes;
  return drain(true);
}

std::string Masker::finish() { return drain(false); }

std::string Masker::drain(bool more_may_follow) {
  const std::string_view text = held_;
  std::size_t end = text.size();
  std::vector<std::pair<std::size_t, std::size_t>> found;
  for (const std::string_view value : values_) {
    for (auto at = text.find(value); at != std::string_view::npos; at = text.find(value, at + 1)) {
      found.emplace_back(at, at + value.size());
    }
    for (auto at = text.size() - std::min(text.size(), value.size() - 1);
         more_may_follow && at < end; ++at) {
      if (value.starts_with(text.substr(at))) {
        end = at;
      }
    }
  }
  std::ranges::sort(found);

  std::string safe;
  std::size_t masked_to = masked_ahead_;
  for (const auto& [from, to] : found) {
    if (from >= end) {
      break;
    }
    if (from >= masked_to) {  // Secrets that overlap share one mask.
      safe.append(text.substr(masked_to, from - masked_to)).append(mask_);
    }
    masked_to = std::max(masked_to, to);
  }
  if (masked_to < end) {
    safe += text.substr(masked_to, end - masked_to);
  }
  masked_ahead_ = masked_to - std::min(masked_to, end);
  held_.erase(0, end);
  return safe;
}

Secrets::Secrets(std::map<std::string, std::string, std::less<>> values)
    : values_(std::move(values)) {
  for (const auto& [name, value] : values_) {
    // A value read from a file often ends in a newline that its user strips.
    if (!trim(value).empty()) {
      masked_.emplace_back(trim(value));
      // We send it in these forms ourselves, and services quote what they were sent.
      const std::string quoted = json::serialize(json::value(trim(value)));
      for (const std::string& form :
           {url_encode(trim(value)), quoted.substr(1, quoted.size() - 2)}) {
        if (form != trim(value)) {
          masked_.push_back(form);
        }
      }
    }
    for (const auto line : trim(value).contains('\n') ? split(value, '\n') : Words{}) {
      if (trim(line).size() >= shortest_masked_line) {
        masked_.emplace_back(trim(line));
      }
    }
  }
}

Secrets Secrets::from_environment() {
  std::map<std::string, std::string, std::less<>> values;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view variable = *entry;
    if (variable.starts_with(secret_variable_prefix) && variable.contains('=')) {
      variable.remove_prefix(secret_variable_prefix.size());
      const auto equals = variable.find('=');
      values.emplace(variable.substr(0, equals), variable.substr(equals + 1));
    }
  }
  return Secrets(std::move(values));
}

Secrets Secrets::only(const std::vector<std::string>& names) const {
  std::map<std::string, std::string, std::less<>> values;
  for (const auto& name : names) {
    if (const auto found = values_.find(name); found != values_.end()) {
      values.insert(*found);
    }
  }
  return Secrets(std::move(values));
}

Result<> Secrets::reveal(json::value& request) const {
  Result<> outcome;
  replace_references(request, [&](std::string_view name) {
    if (name.starts_with(job_reference_prefix)) {
      return secret_reference(name);
    }
    const auto found = values_.find(name);
    if (found == values_.end()) {
      outcome = fail("the secret {1} is not set: export {0}{1}", secret_variable_prefix, name);
      return std::string();
    }
    return found->second;
  });
  return outcome;
}

std::string Secrets::mask(std::string_view text, std::string_view with) const {
  if (masked_.empty()) {
    return std::string(text);
  }
  Masker whole = masker(with);
  std::string masked = whole.feed(text);
  return masked + whole.finish();
}

}  // namespace moorage
