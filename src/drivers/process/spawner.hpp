#pragma once

#include "base/secrets.hpp"
#include "base/system.hpp"

namespace moorage::drivers::process {

/// Makes shims. A shim is forked from a helper that was itself forked while moorage was still
/// small: a fresh start of the program would cost several times what a short task does.
class Spawner {
 public:
  /// Forks the helper, so make this early.
  explicit Spawner(const Secrets& secrets);

  /// A socket to a new shim.
  Result<Fd> new_shim();

 private:
  void start_helper();

  const Secrets& secrets_;
  Fd helper_;
  int helper_pid_ = 0;
};

}  // namespace moorage::drivers::process
