#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/protocol.hpp"
#include "core/records.hpp"

namespace moorage::core {

/// The rules for one job: which calls are owed to its service, and what their answers mean.
///
/// A call is `due`, then claimed with `take_due`, then `begin` records it. The record is committed
/// before the call goes out. All that this class adds to the record is pacing and permission, and
/// it starts with no permission: so a fresh `Custody` of a stored job is the whole of recovery.
class Custody {
 public:
  /// `job` must outlive it.
  Custody(Job& job, const Terms& terms, Time now);

  void set_poll_interval(std::optional<Duration> interval) { poll_interval_ = interval; }

  /// When this call is next owed: `never` if it is not, or is under way already.
  [[nodiscard]] Time due(Verb verb, Time now) const;
  /// True if the call is due. It is then not due again until `begin` has turned it down or it has
  /// been answered.
  bool take_due(Verb verb, Time now);
  /// Records a call that is about to be made as `principal`. False if it is no longer wanted.
  bool begin(Verb verb, const std::string& principal, Time now);
  /// Takes back a call that was due, and has not begun.
  void withdraw(Verb verb) { lanes_[verb].stage = Lane::Stage::idle; }
  /// Returns any other jobs that turned out to carry the key. A `poll` may be answered unasked.
  std::vector<Sighting> answer(Verb verb, Answer answer, Time now);

  /// Whether the service has been asked about the job since `time`, or has been given its chance to
  /// answer. If not, it is asked at once. A timeout waits for this: the job may have ended in time.
  bool has_looked_since(Time time, Time now);
  /// Whether every send before the last is known to have had no effect.
  [[nodiscard]] bool is_first_doubt() const { return only_this_send_is_in_doubt_; }
  /// Whether something is held up until we hear how the job is at this moment.
  [[nodiscard]] bool is_pressing() const { return job_->is_stopping() || look_wanted_; }
  /// Where the search has got to; empty at its start.
  [[nodiscard]] const std::string& search_page() const { return search_page_; }

  void stop(Intent intent, Time now);
  /// A new attempt wants the job that an earlier one left.
  void keep();
  /// A person's verdict.
  void resolve(JobState state, std::string detail, Time now);

  /// Whether the record has changed since this was last asked.
  bool take_changed() { return std::exchange(changed_, false); }
  /// Whether it is `unknown`, and has stayed so for `settle` while we kept asking.
  [[nodiscard]] bool needs_a_person(Time now) const;

 private:
  struct Lane {
    enum class Stage : std::uint8_t { idle, waiting, in_flight };
    Stage stage = Stage::idle;
    /// Calls in a row that did not get what they were for.
    int misses = 0;
    Time due;
    Time began;
  };

  [[nodiscard]] bool wants(Verb verb, Time now) const;
  [[nodiscard]] bool may_send(Time now) const;
  [[nodiscard]] bool token_holds(Time now) const;
  [[nodiscard]] bool must_search(Time now) const;
  [[nodiscard]] bool is_unplaced() const { return job_->is_open() && job_->handle.empty(); }
  [[nodiscard]] bool is_sending() const;
  /// Whether its service could tell us something new about it.
  [[nodiscard]] bool can_be_observed() const;
  [[nodiscard]] bool may_wait_for_outputs() const;
  [[nodiscard]] Duration poll_pause(Time now) const;

  bool begin_send(const std::string& principal, Time now);
  void submit_ended(const Answer& answer, Time now);
  void search_ended(Answer& answer, Time now);
  void search_was_empty(Time now);
  void poll_ended(const Answer& answer, Time now);
  void cancel_ended(const Answer& answer, Time now);
  void note_look(Verb verb, const Answer& answer, Time now);
  bool turn_page(Answer& answer, Time now);
  void note_error(Verb verb, const Answer& answer);

  void observe(Sighting sighting, Time now);
  void end_doubt(Time now);
  void lose_track(std::string why, Time now);
  void refresh_state();
  void end(JobState state, std::string detail, Time now);
  void back_off(Verb verb, Time now);

  template <class T, class U>
  void set(T& field, U&& value) {
    if (field != value) {
      field = std::forward<U>(value);
      changed_ = true;
    }
  }

  Job* job_;
  Terms terms_;
  std::optional<Duration> poll_interval_;
  ByVerb<Lane> lanes_;
  Time unknown_since_;
  Time stopping_since_;
  /// What we know of the job is no older than this.
  Time looked_;
  /// Since when a timeout has been waiting for a look.
  std::optional<Time> look_wanted_;
  Time search_began_;
  std::string search_page_;
  int pages_read_ = 0;
  int failed_searches_ = 0;
  bool searched_as_sender_ = false;
  /// The send in flight is the only reason for doubt, so its refusal would end it.
  bool only_this_send_is_in_doubt_ = false;
  /// A search under the sender's name found nothing, and nothing was sent since it began.
  bool key_is_unused_ = false;
  bool replay_has_failed_ = false;
  bool replay_is_barred_ = false;
  bool changed_ = false;
};

}  // namespace moorage::core
