// Reads a batch from the rings of a replay's store. native_replay.py fills in the structures.
#include <stdint.h>
#include <string.h>

struct part {  // one array of a frame
    const char *ring, *last_frames;
    char *column, *next_column;
    int64_t numbers, item_bytes;  // doubles become floats, and all else is copied
};

struct store {
    const char *actions;
    const float *rewards;
    const uint8_t *terminated;
    const int32_t *steps_to_end, *last_frame;
    int64_t *times, *envs;  // that have been drawn
    const double *powers;   // of gamma, from 0 to n_steps
    char *batch_actions;
    float *batch_rewards, *batch_discounts;
    const struct part *parts;
    int64_t n_parts, action_bytes, length, n_envs, n_steps, count, time, places;
};

static inline void copy_frame(const struct part *part, char *to, int64_t row, const char *from,
                              int64_t place) {
    int64_t numbers = part->numbers, bytes = numbers * part->item_bytes;
    if (part->item_bytes == sizeof(double))
        for (int64_t i = 0; i < numbers; i++)
            ((float *)to)[row * numbers + i] = ((const double *)from)[place * numbers + i];
    else
        memcpy(to + row * bytes, from + place * bytes, bytes);
}

// Returns 1, if a step or the place of a last frame is outside the store.
int gather(const struct store *store) {
    const struct store s = *store;
#define PLACE(time) ((time) % s.length * s.n_envs + env)
    for (int64_t row = 0; row < s.count; row++) {  // so that the waits for memory overlap
        int64_t env = s.envs[row];
        if (s.times[row] < 0 || env < 0 || env >= s.n_envs) return 1;
        int64_t first = PLACE(s.times[row]);
        __builtin_prefetch(s.actions + first * s.action_bytes);
        __builtin_prefetch(s.rewards + first);
        __builtin_prefetch(s.terminated + first);
        __builtin_prefetch(s.last_frame + first);
        __builtin_prefetch(s.parts->ring + first * s.parts->numbers * s.parts->item_bytes);
    }
    for (int64_t row = 0; row < s.count; row++) {
        int64_t time = s.times[row], env = s.envs[row], first = PLACE(time), steps = 1;
        double sum = s.rewards[first];
        if (s.n_steps > 1) {
            int64_t left = s.steps_to_end[first] < 0 ? s.time - 1 - time : s.steps_to_end[first];
            for (; steps < s.n_steps && steps <= left; steps++)
                sum += s.rewards[PLACE(time + steps)] * s.powers[steps];
        }
        int64_t last = PLACE(time + steps - 1), end = s.last_frame[last];
        if (end >= s.places) return 1;
        s.batch_rewards[row] = sum;
        s.batch_discounts[row] = s.terminated[last] ? 0 : s.powers[steps];
        memcpy(s.batch_actions + row * s.action_bytes, s.actions + first * s.action_bytes,
               s.action_bytes);
        for (const struct part *part = s.parts; part < s.parts + s.n_parts; part++) {
            copy_frame(part, part->column, row, part->ring, first);
            if (end < 0)
                copy_frame(part, part->next_column, row, part->ring, PLACE(time + steps));
            else
                copy_frame(part, part->next_column, row, part->last_frames, end);
        }
    }
    return 0;
}

struct bit_generator {  // as in NumPy's public header, bitgen.h
    void *state;
    uint64_t (*next_uint64)(void *state);
    uint32_t (*next_uint32)(void *state);
};

// Draws below `bound` without bias (Lemire, 2019), from the same bits as NumPy's `integers`.
static int64_t draw_below(const struct bit_generator *bits, uint32_t bound) {
    if (bound == 1) return 0;
    uint64_t scaled;
    do scaled = (uint64_t)bits->next_uint32(bits->state) * bound;
    while ((uint32_t)scaled < bound && (uint32_t)scaled < -bound % bound);
    return scaled >> 32;
}

// Draws each of the newest `held` steps with the same chance, and gathers them.
int draw_and_gather(const struct store *s, const struct bit_generator *bits, int held) {
    if (held < 1) return 1;
    for (int64_t row = 0; row < s->count; row++)
        s->times[row] = s->time - held + draw_below(bits, held);
    for (int64_t row = 0; row < s->count; row++) s->envs[row] = draw_below(bits, s->n_envs);
    return gather(s);
}
