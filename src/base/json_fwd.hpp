#pragma once

namespace boost::json {
class array;
class object;
class value;
}  // namespace boost::json

namespace moorage {
namespace json = boost::json;  // NOLINT(misc-unused-alias-decls)
}
