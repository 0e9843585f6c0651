#include "store/rows.hpp"

#include "base/json.hpp"
#include "core/request.hpp"

namespace moorage::store {

void bind_field(Query& query, const core::Outputs& outputs) {
  query.bind_copy(outputs.empty() ? "{}" : json::serialize(core::outputs_to_json(outputs)));
}

void bind_field(Query& query, const std::vector<core::TaskIndex>& tasks) {
  query.bind_copy(json::serialize(json::array(tasks.begin(), tasks.end())));
}

void read_field(Query& query, core::Outputs& outputs) {
  for (const auto& entry : stored_object(query.get<std::string>())) {
    outputs.emplace(entry.key(), plain_text(entry.value()));
  }
}

void read_field(Query& query, std::vector<core::TaskIndex>& tasks) {
  const auto list = parse_json(query.get<std::string>());
  if (!list || !list->is_array()) {
    query.damaged();
  }
  for (const auto& task : list->get_array()) {
    if (!task.is_int64()) {
      query.damaged();
    }
    tasks.push_back(static_cast<core::TaskIndex>(task.get_int64()));
  }
}

}  // namespace moorage::store
