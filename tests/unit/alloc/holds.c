#include "holds.h"

/* The part of the record that is still to be judged. */
struct reader {
    const struct ref_sighting *next, *end;
    struct hold_verdict verdict;
};

static void require(struct reader *reader, bool condition, const char *objection)
{
    if (!condition && !reader->verdict.objection) {
        reader->verdict.objection = objection;
        reader->verdict.at = reader->next;
    }
}

/* A spell is a part of the record in which free GPUs are all that the waiter lacks. */
static bool is_in_spell(const struct reader *reader)
{
    return reader->next < reader->end && reader->next->wanted && !reader->verdict.objection;
}

/* Earlier waiters come first. */
static unsigned bookable(const struct ref_sighting *seen)
{
    return seen->wanted & ~seen->booked_by_earlier;
}

/* A hold lasts `hold_back`, doubled for every lapse before it. All that time the waiter books
 * exactly what it can; with nothing to book, the time runs all the same. */
static void judge_hold(struct reader *reader)
{
    int64_t end = reader->next->now + (reader->next->hold_back << reader->verdict.lapses);
    for (; is_in_spell(reader) && reader->next->now < end; reader->next++) {
        const struct ref_sighting *seen = reader->next;
        require(reader, !(bookable(seen) & ~seen->booked), "books too few GPUs during a hold");
        require(reader, !(seen->booked & ~bookable(seen)), "books too many GPUs during a hold");
        require(reader, !seen->booked || seen->booking_left == end - seen->now,
                "holds for the wrong time");
    }
}

/* A pause runs from a lapse to the next booking. That comes as soon as the waiter has something to
 * book and would fit beside what is left of the slots held at the lapse, and no sooner. */
static void judge_pause(struct reader *reader)
{
    const struct ref_sighting *lapse = reader->next;
    unsigned held_since_lapse = lapse->taken;
    reader->verdict.lapses++;
    for (; is_in_spell(reader); reader->next++) {
        const struct ref_sighting *seen = reader->next;
        if (seen != lapse)
            held_since_lapse &= ~seen->freed;
        bool is_due = bookable(seen) && reference_would_fit(seen, held_since_lapse);
        if (seen->booked) {
            require(reader, is_due, "books GPUs though its hold has lapsed");
            reader->verdict.resumptions++;
            return;
        }
        require(reader, !is_due, "does not hold again though the way is clear");
    }
}

/* Every spell begins with a hold, and then pauses and holds alternate. */
struct hold_verdict judge_holds(const struct ref_sighting *record, size_t count)
{
    struct reader reader = {.next = record, .end = record + count};
    while (reader.next < reader.end && !reader.verdict.objection) {
        if (!is_in_spell(&reader)) {
            require(&reader, !reader.next->booked, "books GPUs though free ones would not help");
            reader.next++;
            continue;
        }
        judge_hold(&reader);
        if (is_in_spell(&reader))
            judge_pause(&reader);
    }
    return reader.verdict;
}
