// What is the same for every `Remote`: a fiber for each call, polling by census, and sweeping.

#include <set>

#include "drivers/census.hpp"
#include "drivers/remote.hpp"

namespace moorage::drivers {
namespace {

using core::Verb;

constexpr std::size_t most_pages = 10000;
/// Throttles in a row that a listing sits out.
constexpr int most_throttles = 3;

class RemoteService final : public Service {
 public:
  RemoteService(std::unique_ptr<Remote> remote, net::Io& io, std::string_view place_fields)
      : remote_(std::move(remote)),
        keyring_(remote_->keyring()),
        io_(io),
        place_fields_(place_fields) {}

  [[nodiscard]] core::Terms terms() const override { return facts().terms; }
  net::RateLimit& rate_limit(Verb verb) override { return remote_->rate_limit(verb); }
  [[nodiscard]] std::size_t poll_batch() const override { return facts().poll_batch; }
  // Without a secret that names the place, a search would be of the wrong one.
  [[nodiscard]] bool needs_secrets_of(const std::string& request) const override {
    return facts().always_needs_secrets ||
           holds_reference(place_of(stored_object(request), place_fields_));
  }

  void get_ready(Time now) override {
    if (keyring_ != nullptr) {
      keyring_->renew(now);
    }
  }
  [[nodiscard]] bool is_ready() const override {
    return keyring_ == nullptr || keyring_->is_ready();
  }
  [[nodiscard]] bool is_releasing() const override { return releases_ > 0; }
  std::string principal() override {
    return keyring_ != nullptr ? keyring_->principal() : "anyone";
  }

  void submit(Call call) override { pass<&Remote::submit>(std::move(call)); }
  void find(Call call) override { pass<&Remote::find>(std::move(call)); }
  void cancel(Call call) override { pass<&Remote::cancel>(std::move(call)); }

  void poll(std::vector<Call> calls) override {
    if (calls.size() > 1) {
      io_.spawn([this, calls = std::move(calls)] {
        for (std::size_t index = 0; Answer & answer : remote_->poll_many(calls)) {
          calls.at(index++).reply(std::move(answer));
        }
      });
    } else if (facts().crowd == 0) {
      pass<&Remote::poll>(std::move(calls.front()));
    } else {
      poll_among_others(std::move(calls.front()));
    }
  }

  void release(Call call) override {
    ++releases_;
    io_.spawn([this, call = std::move(call)] {
      remote_->release(call, stored_object(call.request));
      --releases_;
    });
  }

  Result<std::string> identify() override {
    wait_until_ready();
    if (keyring_ != nullptr && keyring_->current() == nullptr) {
      return fail("{}", keyring_->lack().message);
    }
    return remote_->identify();
  }

  Survey survey(const std::string& prefix, const std::vector<std::string>& known) override {
    Survey survey;
    std::set<std::string> places(known.begin(), known.end());
    const auto listed = read_pages<json::object>(
        [&](const std::string& page) { return remote_->places(page); },
        [&](const json::object& place) { places.insert(json::serialize(place)); });
    if (!listed) {
      survey.gaps.push_back({"", listed.error().message});
    }
    survey.was_reached = listed && places.empty();
    for (const std::string& place : places) {
      const auto read = read_live(place, prefix, {}, 0ms, [&](Listed& job) {
        survey.strays.push_back({.job = {.key = std::move(job.key),
                                         .request = place,
                                         .handle = std::move(job.sighting.handle),
                                         .remote_id = std::move(job.sighting.remote_id),
                                         .detail = one_line(job.sighting.detail)},
                                 .is_retry = job.is_retry});
      });
      if (read) {
        survey.was_reached = true;
      } else {
        survey.gaps.push_back({place, read.error().message});
      }
    }
    return survey;
  }

 private:
  [[nodiscard]] const Facts& facts() const { return remote_->facts(); }

  void wait_until_ready() {
    if (keyring_ != nullptr) {
      keyring_->wait_until_ready();
    }
  }

  template <auto Method>
  void pass(Call call) {
    io_.spawn([this, call = std::move(call)] {
      call.reply((*remote_.*Method)(call, stored_object(call.request)));
    });
  }

  void poll_among_others(Call call) {
    const Time now = current_time();
    json::value request = stored_object(call.request);
    auto& [place, census] = *censuses_.try_emplace(place_of(request, place_fields_)).first;
    const auto detail =
        call.is_pressing ? std::nullopt : census.consult(call, terms().longest_poll, now);
    const std::string prefix = prefix_of(call.key);
    if (detail) {
      rate_limit(Verb::poll).give_back();
      call.reply(
          Answer::seen({.handle = call.handle, .remote_id = call.remote_id, .detail = *detail}));
    } else {
      io_.spawn([this, &census, call = std::move(call), request = std::move(request)] {
        Answer answer = remote_->poll(call, request);
        const bool is_active =
            !answer.sightings.empty() && !is_final(answer.sightings.front().state);
        census.note(call, is_active, facts().crowd);
        call.reply(std::move(answer));
      });
    }
    if (census.take_due(facts().crowd, now)) {
      io_.spawn([this, &census, &place, prefix] { take_census(census, place, prefix); });
    }
  }

  void take_census(Census& census, const std::string& place, const std::string& prefix) {
    Census::Roll roll;
    // The pause leaves half of the rate to searches, which kills may be waiting for.
    const auto pages = read_live(place, prefix, census.oldest() - Remote::clock_skew,
                                 2 * rate_limit(Verb::find).spacing(), [&](Listed& job) {
                                   if (!job.sighting.detail.empty()) {
                                     roll[Census::fingerprint(job.sighting.remote_id)] =
                                         std::move(job.sighting.detail);
                                   }
                                 });
    census.finish(pages ? std::optional(std::move(roll)) : std::nullopt, pages.value_or(0),
                  current_time());
  }

  Result<std::size_t> read_live(const std::string& place, const std::string& prefix, Time since,
                                Duration pause, const std::function<void(Listed&)>& visit) {
    const json::value request = stored_object(place);
    return read_pages<Listed>(
        [&](const std::string& page) {
          return remote_->list({request, prefix, true, since, page});
        },
        [&](Listed& job) {
          if (job.key.size() == key_length && job.key.starts_with(prefix) &&
              !job.sighting.handle.empty() && !is_final(job.sighting.state)) {
            visit(job);
          }
        },
        pause);
  }

  /// Returns how many there were.
  template <class Item>
  Result<std::size_t> read_pages(const std::function<Page<Item>(const std::string&)>& read,
                                 const std::function<void(Item&)>& visit, Duration pause = 0ms) {
    std::string token;
    int throttles = 0;
    for (std::size_t count = 1; count <= most_pages; ++count) {
      const Time next = current_time() + pause;
      wait_until_ready();
      remote_->wait_turn(Verb::find);
      Page<Item> page = read(token);
      if (page.is_gone) {
        return count;
      }
      if (page.trouble && (!page.trouble->is_throttled || ++throttles > most_throttles)) {
        return fail("{}", one_line(page.trouble->message));
      }
      if (page.trouble) {
        io_.sleep_until(next + (throttles * 1s));
        continue;
      }
      throttles = 0;
      std::ranges::for_each(page.items, visit);
      if (page.next.empty()) {
        io_.sleep_until(next);
        return count;
      }
      if (std::exchange(token, page.next) == page.next) {
        break;
      }
      io_.sleep_until(next);
    }
    return fail("the list does not end");
  }

  std::unique_ptr<Remote> remote_;
  Keyring* keyring_;
  net::Io& io_;
  std::string_view place_fields_;
  /// By place.
  std::map<std::string, Census> censuses_;
  std::size_t releases_ = 0;
};

}  // namespace

std::unique_ptr<Service> serve(std::unique_ptr<Remote> remote, net::Io& io,
                               std::string_view place_fields) {
  return std::make_unique<RemoteService>(std::move(remote), io, place_fields);
}

}  // namespace moorage::drivers
