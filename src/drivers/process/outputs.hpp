#pragma once

#include <cstddef>
#include <string_view>

#include "base/result.hpp"
#include "core/records.hpp"

namespace moorage::drivers::process {

inline constexpr std::size_t largest_outputs = std::size_t{1} << 20;

/// Reads what a task wrote to `$MOORAGE_OUTPUT`: lines of `name=value`, or `name<<END` and then
/// lines up to `END`. Where a name repeats, the last value counts.
Result<core::Outputs> parse_outputs(std::string_view text);

}  // namespace moorage::drivers::process
