#include "flow/shape.hpp"

#include "base/text.hpp"

namespace moorage::flow {
namespace {

using Use = Shape::Field::Use;

Fields fields_for(Use use, std::string_view names, const Shape& shape) {
  Fields all;
  for (const auto name : split(names, ' ')) {
    all.push_back({name, shape, use});
  }
  return all;
}

}  // namespace

Shape Shape::any() { return {}; }

Shape Shape::text() { return of(ValueType::string); }

Shape Shape::of(ValueType type) {
  Shape shape;
  shape.type = type;
  return shape;
}

Shape Shape::code(std::string_view instead_of_splicing) {
  Shape shape = text();
  shape.instead_of_splicing = instead_of_splicing;
  return shape;
}

Shape Shape::sql(std::string_view instead_of_splicing) {
  Shape shape = code(instead_of_splicing);
  shape.is_sql = true;
  return shape;
}

Shape Shape::list(Shape item) {
  Shape shape = of(ValueType::list);
  shape.element.push_back(std::move(item));
  return shape;
}

Shape Shape::single(Shape item) {
  Shape shape = list(std::move(item));
  shape.is_single = true;
  return shape;
}

Shape Shape::arguments() {
  Shape shape = list(text());
  shape.is_arguments = true;
  return shape;
}

Shape Shape::map(Shape value) {
  Shape shape = of(ValueType::object);
  shape.element.push_back(std::move(value));
  return shape;
}

Shape Shape::object(std::vector<Field> fields, std::vector<std::vector<std::string_view>> one_of) {
  Shape shape = of(ValueType::object);
  shape.fields = std::move(fields);
  shape.one_of = std::move(one_of);
  return shape;
}

Shape Shape::closed(std::vector<Field> fields, std::vector<std::vector<std::string_view>> one_of) {
  Shape shape = object(std::move(fields), std::move(one_of));
  shape.is_closed = true;
  return shape;
}

Fields fields(std::string_view names, const Shape& shape) {
  return fields_for(Use::optional, names, shape);
}

Fields required(std::string_view names, const Shape& shape) {
  return fields_for(Use::required, names, shape);
}

Fields set_by_moorage(std::string_view names) {
  return fields_for(Use::set_by_moorage, names, Shape::any());
}

Fields flags(std::string_view names) { return fields(names, Shape::of(ValueType::boolean)); }
Fields integers(std::string_view names) { return fields(names, Shape::of(ValueType::integer)); }
Fields text_lists(std::string_view names) { return fields(names, Shape::list(Shape::text())); }
Fields text_maps(std::string_view names) { return fields(names, Shape::map(Shape::text())); }
Fields unchecked(std::string_view names) { return fields(names, Shape::any()); }

Fields operator+(Fields first, const Fields& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace moorage::flow
