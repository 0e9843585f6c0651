#include "drivers/process/order.hpp"

#include <sys/socket.h>

#include "base/system.hpp"
#include "base/text.hpp"

namespace moorage::drivers::process {
namespace {

constexpr std::string_view separator{"\0", 1};

bool receive_exactly(int socket, void* buffer, std::size_t size) {
  return ::recv(socket, buffer, size, MSG_WAITALL) == static_cast<ssize_t>(size);
}

}  // namespace

// No field can hold a NUL: they are paths, variables and JSON.
std::string Order::encode() const {
  const std::string position = std::to_string(std::to_underlying(number));
  const std::string secret_names = join(secrets, "=");
  Words fields{files.home, files.run_folder, files.key, position, may_start ? "start" : "",
               request,    secret_names};
  fields.insert(fields.end(), variables.begin(), variables.end());
  return join(fields, separator);
}

Order Order::decode(std::string_view bytes) {
  const Words fields = split(bytes, separator.front());
  const Words secrets = split(fields.at(6), '=');
  return {
      .files = {std::string(fields.at(0)), std::string(fields.at(1)), std::string(fields.at(2))},
      .number = core::JobNumber{parse_number<std::uint32_t>(fields.at(3)).value_or(0)},
      .may_start = !fields.at(4).empty(),
      .request = std::string(fields.at(5)),
      .secrets = {secrets.begin(), secrets.end()},
      .variables = {fields.begin() + 7, fields.end()}};
}

bool send_message(int socket, std::string_view message) {
  const std::size_t size = message.size();
  std::string framed(reinterpret_cast<const char*>(&size), sizeof size);
  return write_all(socket, framed.append(message));
}

std::optional<std::string> receive_message(int socket) {
  std::size_t size = 0;
  if (!receive_exactly(socket, &size, sizeof size)) {
    return std::nullopt;
  }
  std::string message(size, '\0');
  return receive_exactly(socket, message.data(), size) ? std::optional(std::move(message))
                                                       : std::nullopt;
}

}  // namespace moorage::drivers::process
