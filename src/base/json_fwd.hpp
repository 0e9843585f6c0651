#pragma once

namespace boost::json {
// NOLINTBEGIN(*-identifier-naming)
class array;
class object;
class value;
// NOLINTEND(*-identifier-naming)
}  // namespace boost::json

namespace moorage {
namespace json = boost::json;  // NOLINT(misc-unused-alias-decls)
}
