#pragma once

#include <expected>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace moorage {

/// An expected failure, worded for the user.
struct Error {
  std::string message;
  /// Trying again later may work, with nothing changed.
  bool may_pass = false;
};

template <class T = void>
using Result = std::expected<T, Error>;

template <class... Args>
std::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

/// The machine or the store has let us down. Nothing catches this short of `main`: whatever was
/// committed stands, and the next process carries on from there.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Checks an invariant, in release builds too. Stopping is safe; going on might not be.
inline void ensure(bool holds, std::string_view invariant) {
  if (!holds) {
    throw std::logic_error(fmt::format("broken invariant: {}", invariant));
  }
}

template <class... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <class... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace moorage
