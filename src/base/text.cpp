#include "base/text.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include <fmt/core.h>
#include <boost/locale/utf.hpp>

namespace moorage {
namespace {

/// Edits between two words, with a swap of neighbours counted as one.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> two_back(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);  // NOLINT(*-use-ranges): not in GCC 12
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_back.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_back[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  const auto first = text.find_first_not_of(blank);
  return first == std::string_view::npos
             ? text.substr(text.size())
             : text.substr(first, text.find_last_not_of(blank) - first + 1);
}

Words split(std::string_view text, char separator) {
  Words words;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    words.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  words.push_back(text);
  return words;
}

std::string first_of(std::initializer_list<std::string_view> candidates) {
  const auto* found = std::ranges::find_if_not(candidates, &std::string_view::empty);
  return std::string(found != candidates.end() ? *found : "");
}

bool is_among(std::string_view word, std::string_view words) {
  return !word.empty() && std::ranges::count(split(words, ' '), word) > 0;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  std::ranges::transform(upper, upper.begin(), [](unsigned char c) { return std::toupper(c); });
  return upper;
}

bool is_inert(char c) {
  return is_ascii_alnum(c) || std::string_view("_-./:=+@,%").contains(c) ||
         static_cast<unsigned char>(c) > 127;
}

bool is_ascii_alnum(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::optional<std::string_view> nearest(std::string_view word,
                                        std::span<const std::string_view> candidates) {
  const std::string lower = lower_case(word);
  std::optional<std::string_view> best;
  std::size_t to_beat = std::clamp<std::size_t>(word.size() / 3, 1, 3) + 1;
  for (const auto candidate : candidates) {
    if (std::max(word.size(), candidate.size()) - std::min(word.size(), candidate.size()) >=
        to_beat) {
      continue;
    }
    if (const auto distance = edit_distance(lower, lower_case(candidate)); distance < to_beat) {
      best = candidate;
      to_beat = distance;
    }
  }
  return best;
}

std::string suggestion(std::string_view word, std::span<const std::string_view> candidates) {
  constexpr std::size_t most_listed = 24;
  if (const auto likely = nearest(word, candidates)) {
    return fmt::format("; did you mean `{}`?", *likely);
  }
  if (candidates.empty() || candidates.size() > most_listed) {
    return {};
  }
  return fmt::format("; choose from {}", join(candidates));
}

std::string valid_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string valid;
  valid.reserve(text.size());
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* next = at;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    const bool is_valid = point != utf::illegal && point != utf::incomplete;
    valid += is_valid ? std::string_view(at, next) : "\uFFFD";
    at = is_valid ? next : at + 1;
  }
  return valid;
}

std::string_view first_bytes(std::string_view text, std::size_t limit) {
  while (limit > 0 && limit < text.size() && continues_character(text[limit])) {
    --limit;
  }
  return text.substr(0, limit);
}

std::string one_line(std::string_view text, std::size_t limit) {
  text = trim(text);
  std::string line = valid_utf8(first_bytes(text, limit));
  std::ranges::replace_if(line, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return text.size() > limit ? line + "…" : line;
}

std::string url_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    encoded += is_ascii_alnum(c) || std::string_view("-._~").contains(c)
                   ? std::string(1, c)
                   : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

std::string shell_word(std::string_view word) {
  if (!word.empty() && std::ranges::all_of(word, is_inert)) {
    return std::string(word);
  }
  return fmt::format("'{}'", join(split(word, '\''), R"('\'')"));
}

}  // namespace moorage
