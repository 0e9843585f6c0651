#pragma once

// Where the AWS tools keep their settings: the environment, then the shared files.

#include <map>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace moorage::drivers::aws {

struct ServiceName {
  /// In its host name and its signatures: `redshift-data`.
  std::string_view prefix;
  /// In settings, in lower case: `redshift_data`.
  std::string_view id;
};

/// A section of the shared files, as it is now.
class Profile {
 public:
  /// An empty name means `AWS_PROFILE`, or else `default`.
  explicit Profile(const std::string& name);
  /// Another kind of section of the config file.
  static Profile section(std::string_view kind, std::string_view name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool exists() const { return exists_; }
  /// Empty if it is not set. A key that is nested under another reads `outer.inner`.
  std::string operator[](std::string_view key) const;

  [[nodiscard]] Result<std::string> endpoint(const ServiceName& service,
                                             std::string_view region) const;
  /// Empty for the usual certificates.
  [[nodiscard]] std::string ca_bundle() const;

 private:
  Profile() = default;
  /// Settings that were read earlier win.
  void read(const std::string& path, std::string_view kind);

  std::string name_;
  bool exists_ = false;
  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace moorage::drivers::aws
