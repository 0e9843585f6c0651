#include "base/time.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>

#include <cctz/time_zone.h>
#include <fmt/core.h>

#include "base/text.hpp"

namespace moorage {
namespace {

struct Unit {
  std::string_view suffix;
  Duration length;
};
// "ms" comes before "m", which is its prefix.
constexpr std::array<Unit, 5> units{{{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}, {"d", 24h}}};
constexpr Duration longest_duration = 24h * 3660;

std::chrono::nanoseconds since_boot() {
  timespec reading{};
  clock_gettime(CLOCK_BOOTTIME, &reading);
  return std::chrono::seconds(reading.tv_sec) + std::chrono::nanoseconds(reading.tv_nsec);
}

}  // namespace

Time current_time() {
  static const auto boot = std::chrono::system_clock::now() - since_boot();
  return std::chrono::floor<Duration>(boot + since_boot());
}

std::optional<Duration> parse_duration(std::string_view text) {
  if (text == "0") {
    return 0ms;
  }
  std::chrono::duration<double, std::milli> total{0};
  do {
    double count = 0;
    const auto [rest, error] =
        std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
    text = trim({rest, text.end()});
    const auto* unit =
        std::ranges::find_if(units, [&](const Unit& u) { return text.starts_with(u.suffix); });
    if (error != std::errc{} || unit == units.end() || !(count >= 0)) {
      return std::nullopt;
    }
    total += count * unit->length;
    text = trim(text.substr(unit->suffix.size()));
  } while (!text.empty());
  if (total > longest_duration) {
    return std::nullopt;
  }
  return std::chrono::round<Duration>(total);
}

std::string format_duration(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration).count();
  if (duration < 1s) {
    return fmt::format("{}ms", std::max(duration, 0ms).count());
  }
  if (duration < 10s && duration % 1s >= 100ms) {
    return fmt::format("{}.{}s", seconds, duration % 1s / 100ms);
  }
  const auto two_units = [](auto large, char large_unit, auto small, char small_unit) {
    return small == 0 ? fmt::format("{}{}", large, large_unit)
                      : fmt::format("{}{}{}{}", large, large_unit, small, small_unit);
  };
  if (duration < 1min) {
    return fmt::format("{}s", seconds);
  }
  if (duration < 1h) {
    return two_units(seconds / 60, 'm', seconds % 60, 's');
  }
  if (duration < 24h) {
    return two_units(seconds / 3600, 'h', seconds / 60 % 60, 'm');
  }
  return two_units(seconds / 86400, 'd', seconds / 3600 % 24, 'h');
}

std::optional<Time> parse_time(std::string_view text) {
  std::string spelled(text);
  if (spelled.size() > 10 && spelled[10] == ' ') {
    spelled[10] = 'T';
  }
  for (const char* format : {"%E4Y-%m-%dT%H:%M:%E*S%Ez", "%E4Y-%m-%dT%H:%M:%E*S",
                             "%E4Y-%m-%dT%H:%M%Ez", "%E4Y-%m-%dT%H:%M", "%E4Y-%m-%d"}) {
    Time time;
    if (spelled.size() >= 10 && spelled[4] == '-' && spelled[7] == '-' &&
        cctz::parse(format, spelled, cctz::utc_time_zone(), &time)) {
      return time;
    }
  }
  return std::nullopt;
}

std::string format_time(Time time) {
  const bool whole = time.time_since_epoch() % 1s == 0ms;
  return cctz::format(whole ? "%E4Y-%m-%dT%H:%M:%SZ" : "%E4Y-%m-%dT%H:%M:%E3SZ", time,
                      cctz::utc_time_zone());
}

}  // namespace moorage
