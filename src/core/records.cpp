#include "core/records.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace moorage::core {

std::string JobId::text() const {
  return fmt::format("j{}.{}", std::to_underlying(run), std::to_underlying(job));
}

std::optional<JobId> JobId::parse(std::string_view text) {
  const Words parts = text.starts_with('j') ? split(text.substr(1), '.') : Words{};
  if (parts.size() != 2) {
    return std::nullopt;
  }
  const auto run = parse_number<std::int64_t>(parts[0]);
  const auto job = parse_number<std::uint32_t>(parts[1]);
  return run && job ? std::optional(JobId{RunNumber{*run}, JobNumber{*job}}) : std::nullopt;
}

}  // namespace moorage::core
