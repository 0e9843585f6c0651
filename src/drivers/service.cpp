#include "drivers/service.hpp"

namespace moorage::drivers {

Call Call::about(const core::Job& job, const core::Custody& custody) {
  return {.number = job.number,
          .key = job.key,
          .request = job.request,
          .handle = job.handle,
          .remote_id = job.remote_id,
          .page = custody.search_page(),
          .principal = job.principal,
          .state = job.state,
          .sends = job.sends,
          .cancels = job.cancels,
          .is_pressing = custody.is_pressing(),
          .created = job.created,
          .deadline = job.send_deadline,
          .timeout = job.timeout,
          .task = job.task,
          .attempt = job.attempt};
}

void Service::make(core::Verb verb, std::vector<Call> calls) {
  switch (verb) {
    case core::Verb::submit:
      submit(std::move(calls.front()));
      break;
    case core::Verb::find:
      find(std::move(calls.front()));
      break;
    case core::Verb::cancel:
      cancel(std::move(calls.front()));
      break;
    case core::Verb::poll:
      poll(std::move(calls));
      break;
  }
}

}  // namespace moorage::drivers
