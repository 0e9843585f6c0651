#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "flow/value_type.hpp"

namespace moorage::flow {

/// What a driver's `with` looks like, so that a flow can be checked before anything is sent.
struct Shape {
  struct Field;

  /// Nothing for a value of any type. An object with no fields is a map of `element`.
  std::optional<ValueType> type;
  /// Set where the text is code: how outside text can reach it safely.
  std::string_view instead_of_splicing;
  bool is_sql = false;
  /// A program and its arguments, which the next such field of the same object carries on.
  bool is_arguments = false;
  /// A list that must have exactly one item.
  bool is_single = false;
  /// moorage reads the fields itself, so one that it does not know would be lost.
  bool is_closed = false;
  std::vector<Field> fields;
  /// The shape of each item or map value, as a vector only because the type is not complete yet.
  std::vector<Shape> element;
  /// Of each group of field names, exactly one must be given.
  std::vector<std::vector<std::string_view>> one_of;
  /// And of these, at least one.
  std::vector<std::vector<std::string_view>> any_of;

  static Shape any();
  static Shape of(ValueType type);
  static Shape text();
  static Shape code(std::string_view instead_of_splicing);
  static Shape sql(std::string_view instead_of_splicing);
  static Shape list(Shape item);
  static Shape single(Shape item);
  static Shape arguments();
  static Shape map(Shape value);
  static Shape object(std::vector<Field> fields,
                      std::vector<std::vector<std::string_view>> one_of = {});
  static Shape closed(std::vector<Field> fields,
                      std::vector<std::vector<std::string_view>> one_of = {});
};

struct Shape::Field {
  enum class Use : std::uint8_t { optional, required, set_by_moorage };
  std::string_view name;
  Shape shape = Shape::text();
  Use use = Use::optional;
};

using Fields = std::vector<Shape::Field>;

/// Optional fields of one shape, from names that have a space between each two.
Fields fields(std::string_view names, const Shape& shape = Shape::text());
Fields required(std::string_view names, const Shape& shape = Shape::text());
Fields set_by_moorage(std::string_view names);
Fields flags(std::string_view names);
Fields integers(std::string_view names);
Fields text_lists(std::string_view names);
Fields text_maps(std::string_view names);
/// Fields that we do not look inside.
Fields unchecked(std::string_view names);
Fields operator+(Fields first, const Fields& second);

/// What a flow needs to know of a driver.
struct Usage {
  Shape request;
  /// Its request may use `job.key` and `job.id`.
  bool sees_job = false;
  /// Each of its jobs holds a local process.
  bool is_process = false;
};

/// What a flow may name beyond itself.
struct Vocabulary {
  /// By the name that `uses` takes.
  std::map<std::string, Usage, std::less<>> drivers;
  /// Nothing to accept any name, as for a stored flow whose connection has since been removed.
  std::optional<std::vector<std::string>> connections;
};

}  // namespace moorage::flow
