/* Part of failover.pml, with PROGRESS: only those who are killed or silent for good are suspected,
 * and every step changes something. So each run ends, and must end with a leader that works. */

#ifndef RACES
#define RACES 0
#endif

byte races = RACES;

#define HEARS_LEADER(v) (HAS(leaders, OWNER(term[v])) && term[OWNER(term[v])] == term[v])
#define BUSY(v) (!HAS(leaders, v) && HEARS_LEADER(v) && OWNER(term[v]) != me)
#define UP_TO_DATE(v) \
    (term[v] == term[me] && HAS(acked[me] & promised[me], v) && \
     WITHIN(INHERITED, promised[v]) && dead[v] == dead[me] && excluded[v] == excluded[me] && \
     old_replicas[v] == old_replicas[me] && new_replicas[v] == new_replicas[me] && \
     old_voters[v] == old_voters[me] && new_voters[v] == new_voters[me] && \
     (SETTLED(me) || HAS(acked_view[me], v)))

/* The standbys' delays keep their claims apart, but for RACES times. */
#define MAY_CLAIM (!HEARS_LEADER(me) && (!leaders || races > 0))
#define SPEND_CLAIM races = (leaders -> races - 1 : races)
#define MAY_RESTART(v) (OUTRANKS(v) && !BUSY(v))
#define MAY_STREAM(v) \
    (HAS(WRITE_SET(me), v) && FOLLOWS(v) && !BUSY(v) && !UP_TO_DATE(v % REPLICAS))
#define MAY_POLL(v) (OWES_VOTE(v) && FOLLOWS(v) && !BUSY(v))
#define REFUSES(v) HAS(killed, v)
#define MAY_CONDEMN(v) HAS(PEERS(me) & ~condemned[me] & (LEASED(me) -> silent : LOST), v)
#define MAY_CHANGE true
#define MAY_APPLY false
#define MAY_RELEASE (!HAS(established, me))
#define SPEND(bound) skip

#define SUCCEEDS(s, v) (s < REPLICAS && !HAS(LOST | ONE(v), s) && ELIGIBLE(s % REPLICAS))
#define LEAVES_A_REPLICA(v) \
    (SUCCEEDS(0, v) || SUCCEEDS(1, v) || SUCCEEDS(2, v) || SUCCEEDS(3, v) || SUCCEEDS(4, v))
#define LEAVES_A_MAJORITY(v) (2 * SIZE((LOST | ONE(v)) & FIRST_VOTERS) < SIZE(FIRST_VOTERS))

#define FAULTS(v) \
    :: d_step { \
        v < NODES && kills > 0 && !HAS(LOST, v) && LEAVES_A_REPLICA(v) && \
            (!silent || LEAVES_A_MAJORITY(v)); \
        peer = v; kill(peer); peer = 0 \
    } \
    :: d_step { \
        v < NODES && silences > 0 && !HAS(LOST, v) && LEAVES_A_REPLICA(v) && \
            LEAVES_A_MAJORITY(v); \
        silences--; silent = silent | ONE(v); peer = v; erase(peer); peer = 0 \
    } \
    :: d_step { v < REPLICAS && HAS(silent, v); lapse(v) }

bool somebody_goes_on = true;

inline world() {
    do
    FAULTS(0) FAULTS(1) FAULTS(2) FAULTS(3) FAULTS(4) FAULTS(5)
    :: break
    od;
accept: /* The others must not run for ever. */
    atomic {
        timeout;
        for (i : 0 .. REPLICAS - 1) {
            if
            :: HAS(established, i) && SETTLED(i) && TIDY(i) && !(PEERS(i) & LOST) &&
               ALL(i, acked[i]) && !(GONE(i) & ~LOST) -> peer++
            :: else
            fi
        }
        somebody_goes_on = peer == 1;
        assert(somebody_goes_on)
    }
}
