#pragma once

#include <optional>
#include <string>

#include "base/system.hpp"

namespace moorage::store {

/// Says which nodes are alive, and wakes them. A node is a moorage process that runs work.
class Presence {
 public:
  virtual ~Presence() = default;
  [[nodiscard]] virtual bool is_alive(const std::string& node) const = 0;
  virtual void wake(const std::string& node) const = 0;
};

/// Presence on one machine. Each node holds a kernel lock on a FIFO of its own: the lock is free
/// exactly when the node is dead, and a byte written to the FIFO wakes it.
class LocalPresence final : public Presence {
 public:
  struct Membership {
    std::string node;
    /// Holds the lock, and is readable when the node has been woken.
    Fd fifo;
  };

  explicit LocalPresence(std::string folder) : folder_(std::move(folder)) {}

  /// Makes this process a node, and clears away what dead ones left.
  [[nodiscard]] Membership join() const;
  void leave(const std::string& node) const;

  [[nodiscard]] bool is_alive(const std::string& node) const override;
  void wake(const std::string& node) const override;

  /// "pid 4242".
  static std::string describe(const std::string& node);
  /// Whether the node has been stopped, as by Ctrl-Z.
  static bool is_suspended(const std::string& node);

 private:
  [[nodiscard]] std::string path_of(const std::string& node) const { return folder_ + "/" + node; }

  std::string folder_;
};

}  // namespace moorage::store
