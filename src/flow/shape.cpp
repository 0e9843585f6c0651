#include "flow/shape.hpp"

namespace moorage::flow {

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

}  // namespace moorage::flow
