#include "drivers/gcp/bigquery_request.hpp"

#include <algorithm>

#include "drivers/remote.hpp"

namespace moorage::drivers::gcp {
namespace {

Shape table() { return Shape::object(required("projectId datasetId tableId")); }

/// What queries and loads both say of the table that they write.
flow::Fields destination() {
  return fields("destinationTable", table()) + fields("createDisposition writeDisposition") +
         text_lists("schemaUpdateOptions") + flags("createSession") +
         fields("destinationEncryptionConfiguration", Shape::object(fields("kmsKeyName"))) +
         fields("connectionProperties", Shape::list(Shape::object(fields("key value")))) +
         fields("clustering", Shape::object(text_lists("fields"))) +
         fields("timePartitioning", Shape::object(fields("type field expirationMs") +
                                                  flags("requirePartitionFilter"))) +
         fields("rangePartitioning",
                Shape::object(fields("field") +
                              fields("range", Shape::object(fields("start end interval")))));
}

Shape query_shape() {
  const Shape sql = Shape::sql(R"(for a value, write @{name} and add it to `queryParameters`)");
  return Shape::object(
      required("query", sql) + destination() + fields("maximumBytesBilled parameterMode priority") +
      integers("maximumBillingTier") +
      flags("allowLargeResults continuous flattenResults preserveNulls useLegacySql useQueryCache "
            "writeIncrementalResults") +
      fields("defaultDataset", Shape::object(fields("projectId") + required("datasetId"))) +
      fields("queryParameters",
             Shape::list(Shape::object(
                 fields("name") + unchecked("parameterType") +
                 fields("parameterValue",
                        Shape::object(fields("value") +
                                      unchecked("arrayValues structValues rangeValue")))))) +
      fields(
          "userDefinedFunctionResources",
          Shape::list(Shape::object(fields("resourceUri") +
                                    fields("inlineCode", Shape::code("pass it as a parameter"))))) +
      unchecked("scriptOptions systemVariables tableDefinitions"));
}

Shape load_shape() {
  return Shape::object(
      destination() + text_lists("sourceUris decimalTargetTypes nullMarkers projectionFields") +
      integers("maxBadRecords skipLeadingRows") +
      flags("allowJaggedRows allowQuotedNewlines autodetect copyFilesOnly ignoreUnknownValues "
            "preserveAsciiControlCharacters useAvroLogicalTypes") +
      fields(
          "columnNameCharacterMap dateFormat datetimeFormat encoding fieldDelimiter "
          "fileSetSpecType jsonExtension nullMarker quote referenceFileSchemaUri schemaInline "
          "schemaInlineFormat sourceColumnMatch sourceFormat timeFormat timeZone timestampFormat") +
      unchecked("destinationTableProperties hivePartitioningOptions parquetOptions schema "
                "timestampTargetPrecision"));
}

Shape configuration_shape() {
  const Shape extract =
      Shape::object(fields("compression destinationFormat destinationUri fieldDelimiter") +
                    text_lists("destinationUris") + flags("printHeader useAvroLogicalTypes") +
                    fields("sourceTable", table()) + unchecked("modelExtractOptions sourceModel"));
  const Shape copy = Shape::object(
      fields("createDisposition writeDisposition destinationExpirationTime operationType") +
      fields("destinationTable sourceTable", table()) +
      fields("sourceTables", Shape::list(table())) +
      unchecked("destinationEncryptionConfiguration"));
  return Shape::object(
      flow::Fields{
          {"query", query_shape()}, {"load", load_shape()}, {"extract", extract}, {"copy", copy}} +
          fields("jobTimeoutMs jobType reservation") + integers("maxSlots") + flags("dryRun") +
          text_maps("labels"),
      {{"query", "load", "extract", "copy"}});
}

std::string type_of(const json::value& value) {
  if (value.is_number()) {
    return value.is_double() ? "FLOAT64" : "INT64";
  }
  return value.is_bool() ? "BOOL" : "STRING";
}

json::object scalar(const json::value& value) {
  return value.is_null() ? json::object{} : json::object{{"value", plain_text(value)}};
}

Result<json::object> parameter(const json::value& given) {
  const json::value& value = given.is_object() ? member(given, "value") : given;
  std::string type = upper_case(text_member(given, "type"));
  const json::array& items = array_at(value, "");
  if ((given.is_object() && type.empty()) || value.is_object() ||
      std::ranges::any_of(items, &json::value::is_structured)) {
    return fail("a parameter is a value, a list of values, or {{type: TYPE, value: VALUE}}");
  }
  if (!value.is_array()) {
    return json::object{{"parameterType", json::object{{"type", first_of({type, type_of(value)})}}},
                        {"parameterValue", scalar(value)}};
  }
  json::array values;
  std::string common;
  for (const json::value& item : items) {
    values.push_back(scalar(item));
    if (const std::string own = type_of(item); !item.is_null() && own != common) {
      const bool are_numbers = common.ends_with("64") && own.ends_with("64");
      common = common.empty() ? own : std::string(are_numbers ? "FLOAT64" : "STRING");
    }
  }
  return json::object{
      {"parameterType",
       json::object{{"type", "ARRAY"},
                    {"arrayType", json::object{{"type", first_of({type, common, "STRING"})}}}}},
      {"parameterValue", json::object{{"arrayValues", values}}}};
}

Result<json::object> short_query(const json::value& request) {
  const json::value& given = member(request, "parameters");
  json::array parameters;
  for (const auto& entry : object_at(given, "")) {
    auto named = parameter(entry.value());
    if (!named) {
      return fail("in the parameter `{}`: {}", entry.key(), named.error().message);
    }
    named->emplace("name", entry.key());
    parameters.push_back(std::move(*named));
  }
  for (const json::value& value : array_at(given, "")) {
    auto positional = parameter(value);
    if (!positional) {
      return positional;
    }
    parameters.push_back(std::move(*positional));
  }
  if (!given.is_null() && !given.is_structured()) {
    return fail("`parameters` is a mapping for @name, or a list for ?");
  }
  json::object query{{"query", member(request, "sql")}};
  if (!parameters.empty()) {
    query["parameterMode"] = given.is_object() ? "NAMED" : "POSITIONAL";
    query["queryParameters"] = std::move(parameters);
  }
  return query;
}

}  // namespace

flow::Usage bigquery_usage() {
  const Shape sql =
      Shape::sql(R"(for a value, write @{name} and add `parameters: {{{name}: "{expression}"}}`)");
  return {Shape::closed(
      fields("projectId location") + fields("sql", sql) + unchecked("parameters") +
          fields("configuration", configuration_shape()) + set_by_moorage("jobReference"),
      {{"sql", "configuration"}})};
}

Result<json::object> bigquery_configuration(const json::value& request) {
  json::object configuration = object_at(request, "/configuration");
  if (!member(request, "sql").is_null()) {
    auto query = short_query(request);
    if (!query) {
      return query;
    }
    configuration["query"] = std::move(*query);
  } else if (!member(request, "parameters").is_null()) {
    return fail("`parameters` goes with `sql`; a `configuration` has `queryParameters`");
  }
  if (configuration.contains("query")) {
    inner_object(configuration, "query").emplace("useLegacySql", false);
  }
  return configuration;
}

}  // namespace moorage::drivers::gcp
