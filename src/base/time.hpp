#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace moorage {

using Duration = std::chrono::milliseconds;
using Time = std::chrono::sys_time<Duration>;
using namespace std::chrono_literals;

inline constexpr Time never = Time::max();

/// The wall clock as it read when the process started, plus the time since. Setting the system
/// clock therefore neither fires a timeout nor ends a wait early.
Time current_time();

/// Reads `250ms`, `30s`, `1h30m` or `2d`, up to ten years.
std::optional<Duration> parse_duration(std::string_view text);
std::string format_duration(Duration duration);

/// Reads RFC 3339. The `T` may be a space, and a time with no zone is UTC.
std::optional<Time> parse_time(std::string_view text);
/// RFC 3339 in UTC, with milliseconds only where there are any.
std::string format_time(Time time);

}  // namespace moorage
