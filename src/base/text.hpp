#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moorage {

using Words = std::vector<std::string_view>;

std::string_view trim(std::string_view text);
Words split(std::string_view text, char separator);
/// The first that is not empty.
std::string first_of(std::initializer_list<std::string_view> candidates);
/// Whether `word` is among `words`, which have a space between each two.
bool is_among(std::string_view word, std::string_view words);
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);
bool is_ascii_alnum(char c);
/// Whether a shell and SQL both take the character as it is, quoted or not.
bool is_inert(char c);

template <class Range>
std::string join(const Range& words, std::string_view separator = ", ") {
  std::string joined;
  std::string_view before;
  for (const auto& word : words) {
    joined.append(before).append(word);
    before = separator;
  }
  return joined;
}

/// The whole of `text` as a number, or nothing.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && rest == text.end() ? std::optional(number) : std::nullopt;
}

/// "1 job", "2 jobs".
std::string counted(std::size_t count, std::string_view noun);

/// The candidate that `word` is most likely a misspelling of.
std::optional<std::string_view> nearest(std::string_view word,
                                        std::span<const std::string_view> candidates);
/// The end of a message about an unknown `word`: the likely fix, or else a short list to pick from.
std::string suggestion(std::string_view word, std::span<const std::string_view> candidates);

inline bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80;
}
/// The longest start of `text` that has at most `limit` bytes and splits no character.
std::string_view first_bytes(std::string_view text, std::size_t limit);
/// Puts U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);
/// Outside text made fit for one line of a terminal: no control characters, at most `limit` bytes.
std::string one_line(std::string_view text, std::size_t limit = 1000);
/// Percent-encodes all but RFC 3986's unreserved characters.
std::string url_encode(std::string_view text);
/// `word` as one word of a shell command that we show to the user.
std::string shell_word(std::string_view word);

}  // namespace moorage
