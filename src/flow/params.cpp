#include "flow/params.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

namespace moorage::flow {
namespace {

class WithParams final : public Scope {
 public:
  WithParams(const json::object& params, const Scope& rest) : params_(params), rest_(rest) {}

  [[nodiscard]] json::value look_up(const Reference& reference) const override {
    if (reference.kind != Reference::Kind::param) {
      return rest_.look_up(reference);
    }
    const auto* value = params_.if_contains(reference.name);
    return value != nullptr ? *value : json::value();
  }

 private:
  const json::object& params_;
  const Scope& rest_;
};

Result<json::value> value_for(const Param& param, const json::value* given, const Scope& scope) {
  if (given != nullptr) {
    return accept_value(param, *given);
  }
  if (!param.default_value) {
    return fail("it has no default, so a run must be started with -p {}=VALUE", param.name);
  }
  const auto value = render(*param.default_value, scope);
  return value ? accept_value(param, *value) : value;
}

}  // namespace

Result<json::value> accept_value(const Param& param, const json::value& value) {
  const std::string text = param.type == ValueType::choice ? plain_text(value) : "";
  if (param.type == ValueType::choice && std::ranges::count(param.choices, text) == 0) {
    return fail("`{}` is not one of {}", one_line(text, 80), join(param.choices));
  }
  return convert(value, param.type);
}

Result<json::object> bind_params(const Flow& flow, const json::object& given, const Scope& scope) {
  std::vector<std::string> errors;
  Words known;
  json::object bound;
  for (const Param& param : flow.params) {
    known.push_back(param.name);
    if (auto value = value_for(param, given.if_contains(param.name), WithParams(bound, scope))) {
      bound[param.name] = std::move(*value);
    } else {
      errors.push_back(fmt::format("parameter `{}`: {}", param.name, value.error().message));
    }
  }
  for (const auto& entry : given) {
    const std::string_view name = entry.key();
    if (std::ranges::count(known, name) == 0) {
      errors.push_back(
          fmt::format("the flow has no parameter `{}`{}", one_line(name), suggestion(name, known)));
    }
  }
  if (!errors.empty()) {
    return fail("{}", join(errors, "\n"));
  }
  return bound;
}

}  // namespace moorage::flow
