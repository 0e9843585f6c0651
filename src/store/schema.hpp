#pragma once

#include "store/database.hpp"

namespace moorage::store {

/// Creates the tables or brings them up to date. Refuses, untouched, a file that is not ours or
/// that a newer moorage wrote.
void migrate(Database& database);

}  // namespace moorage::store
