#include "engine/secrecy.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

namespace moorage::engine {

Result<> reveal(std::string& request, const Secrets& secrets) {
  if (!holds_reference(request)) {
    return {};
  }
  json::value value = stored_object(request);
  const Result<> revealed = secrets.reveal(value);
  request = json::serialize(value);
  return revealed;
}

void mask(core::Answer& answer, const core::Job& job, const Secrets& secrets) {
  // What we cannot mask, we do not keep. A local job's shim has masked its own.
  std::string request = job.is_local() ? "" : job.request;
  const Result<> can_mask = reveal(request, secrets);
  const auto masked = [&](const std::string& text) {
    return can_mask || text.empty() || text == can_mask.error().message
               ? one_line(secrets.mask(text))
               : "the service's words are withheld, as " + can_mask.error().message;
  };
  answer.message = masked(answer.message);
  for (core::Sighting& sighting : answer.sightings) {
    sighting.detail = masked(sighting.detail);
    sighting.logs = masked(sighting.logs);
    if (!can_mask && sighting.state == core::JobState::succeeded) {
      // Leaves the outputs for a while to a node that has the secret.
      answer.kind = core::Answer::Kind::try_later;
      answer.message = "its outputs cannot be kept, as " + can_mask.error().message;
      answer.is_denied = true;
    }
    if (!can_mask) {
      sighting.outputs.clear();
    }
    for (auto& [name, value] : sighting.outputs) {
      value = job.is_local() ? value : secrets.mask(value, output_mask);
    }
    for (auto& [name, value] : sighting.usage) {
      value = one_line(secrets.mask(value, output_mask));
    }
  }
}

}  // namespace moorage::engine
