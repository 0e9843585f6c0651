#include "drivers/custom/declared.hpp"

namespace moorage::drivers::custom {

flow::Fields common_fields() { return fields("guard token_life retention console"); }

Result<json::object> declare(const json::value& request, core::Guard usual_guard) {
  const std::string guard = first_of({text_member(request, "guard"), name_of(usual_guard)});
  if (!is_among(guard, "marker token own_id none")) {
    return fail("unknown guard `{}`{}", one_line(guard),
                suggestion(guard, split("marker token own_id none", ' ')));
  }
  json::object target{{"guard", guard}};
  for (const char* name : {"token_life", "retention"}) {
    if (const std::string text = text_member(request, name); !text.empty()) {
      if (!parse_duration(text)) {
        return fail("`{}` is a duration such as 10m or 24h, and not `{}`", name, one_line(text));
      }
      target[name] = text;
    }
  }
  return target;
}

Facts declared_facts(const json::value& target) {
  constexpr Quota quota{20, 40};
  Facts facts{.submit = quota,
              .poll = quota,
              .find = quota,
              .cancel = quota,
              .crowd = 0,
              .always_needs_secrets = true};
  core::Terms& terms = facts.terms;
  terms.guard = from_name<core::Guard>(text_member(target, "guard")).value_or(core::Guard::none);
  terms.token_life = parse_duration(text_member(target, "token_life")).value_or(terms.token_life);
  terms.retention = parse_duration(text_member(target, "retention")).value_or(terms.retention);
  return facts;
}

json::value filled(json::value value, std::string_view key, std::string_view id) {
  replace_references(value, [&](std::string_view name) {
    if (!name.starts_with(job_reference_prefix)) {
      return std::string(log_mask);
    }
    return std::string(name.ends_with("key") ? key : id);
  });
  return value;
}

bool mentions(const json::value& value, std::string_view name) {
  return filled(value, "", "") != (name == "key" ? filled(value, "x", "") : filled(value, "", "x"));
}

std::string console(const json::value& /*target*/, const json::value& request,
                    const core::Job& job) {
  return text_at(filled(member(request, "console"), job.key, url_encode(job.handle)), "");
}

}  // namespace moorage::drivers::custom
