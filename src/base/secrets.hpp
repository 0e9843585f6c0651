#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.hpp"
#include "base/result.hpp"

namespace moorage {

inline constexpr std::string_view secret_variable_prefix = "MOORAGE_SECRET_";
inline constexpr std::string_view log_mask = "***";
/// Outputs are data, so theirs can be told from text that merely has stars in it.
inline constexpr std::string_view output_mask = "***secret***";

/// What stands for a secret in stored text: its name between two NUL bytes. Outside text may not
/// hold a NUL, so it cannot forge one.
std::string secret_reference(std::string_view name);
/// Whether serialised JSON has any.
inline bool holds_reference(std::string_view text) { return text.contains(R"(\u0000)"); }
/// A reference whose name starts so is to a fact about the job, which its driver fills in.
inline constexpr std::string_view job_reference_prefix = "job.";
/// Rewrites each reference, in every string of `value`, with `replacement(name)`.
void replace_references(json::value& value,
                        const std::function<std::string(std::string_view)>& replacement);
/// Spells each reference in a request as the author wrote it, for people to read.
void spell_references(json::value& request);

/// Whether a variable of our environment is moorage's own, and so kept from tasks.
bool is_own_credential(std::string_view variable);

/// Replaces secret values with a mask in a stream, wherever its writes happen to be split.
class Masker {
 public:
  Masker(std::vector<std::string> values, std::string_view mask)
      : values_(std::move(values)), mask_(mask) {}

  /// Returns what is safe to pass on, and holds back an end that could begin a secret.
  std::string feed(std::string_view bytes);
  std::string finish();

 private:
  std::string drain(bool more_may_follow);

  std::vector<std::string> values_;
  std::string_view mask_;
  std::string held_;
  /// How much of `held_` a mask that was already passed on stands for.
  std::size_t masked_ahead_ = 0;
};

/// The secrets that this process can read.
class Secrets {
 public:
  explicit Secrets(std::map<std::string, std::string, std::less<>> values = {});
  static Secrets from_environment();

  /// Those that a flow names. Its tasks can see no others, and masking those would only garble
  /// text.
  [[nodiscard]] Secrets only(const std::vector<std::string>& names) const;

  [[nodiscard]] bool empty() const { return values_.empty(); }
  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  /// Puts the value in place of each reference, in every string of `request`.
  [[nodiscard]] Result<> reveal(json::value& request) const;
  [[nodiscard]] Masker masker(std::string_view with = log_mask) const { return {masked_, with}; }
  [[nodiscard]] std::string mask(std::string_view text, std::string_view with = log_mask) const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
  std::vector<std::string> masked_;
};

}  // namespace moorage
