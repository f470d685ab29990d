/* The protocol of docs/failover.md. README.md has the abstractions and the parameters.
 * Node 0 is the first driver, and the others are tasks. A set of nodes is a bit mask. */

#ifndef TASKS
#define TASKS 4
#endif
#ifndef STANDBYS
#define STANDBYS 2
#endif
#ifndef CLAIMS
#define CLAIMS 0
#endif
#ifndef KILLS
#define KILLS 0
#endif
#ifndef SILENCES
#define SILENCES 0
#endif
#ifndef VIEWS
#define VIEWS 0
#endif
#ifndef SPARE
#define SPARE 0
#endif
#ifndef DROP
#define DROP 0
#endif
#ifndef LATE
#define LATE 0
#endif
#ifndef SUSPECTS
#define SUSPECTS TASKS
#endif

#define NODES (TASKS + 1)
#define REPLICAS (STANDBYS + 1 + SPARE) /* The nodes that can ever be one. */
#define NEVER 255

#define ONE(n) (1 << (n))
#define BELOW(n) (ONE(n) - 1)
#define HAS(set, n) ((set) >> (n) & 1)
#define WITHIN(a, b) (((a) & ~(b)) == 0)
#define SIZE3(set) (59796 >> 2 * ((set) & 7) & 3) /* A table of two bits an entry. */
#define SIZE(set) (SIZE3(set) + SIZE3((set) >> 3))

#define SPARES (SPARE << (STANDBYS + 1))
#define DROPS (DROP << STANDBYS)
#define LATECOMERS (LATE << TASKS)
#define FIRST_VOTERS (BELOW(NODES) & ~1 & ~LATECOMERS)

/* The replicated state. A view is settled when the old and the new are the same. */
byte old_replicas[REPLICAS], new_replicas[REPLICAS];
byte old_voters[REPLICAS], new_voters[REPLICAS];
byte dead[REPLICAS], excluded[REPLICAS];
byte holders; /* Whose state has the marked input. */

/* What each node keeps for itself. */
byte term[NODES], barred[NODES];
byte promised[REPLICAS]; /* The replicas whose promises to it still hold. */

/* What a leader keeps. */
byte leaders, established; /* The second have released something. */
byte unopposed;            /* These have done so in their present term. */
byte acked[REPLICAS], acked_input[REPLICAS], acked_view[REPLICAS];
byte condemned[REPLICAS], votes[REPLICAS];

/* The world, and what is left of its bounds. */
byte killed, silent;
byte claims = CLAIMS, kills = KILLS, silences = SILENCES, views = VIEWS;
bool applied;

/* For the properties only. */
byte told_in = NEVER;  /* The lowest term in which the input was released. */
byte lacked_in;        /* The highest term in which a leader released without holding it. */
byte ousted[REPLICAS]; /* Whom it had excluded when it released. */
bool one_leader_a_term = true, one_goes_on = true, one_history = true; /* Named for the report. */

#define GONE(l) (dead[l] | excluded[l])
#define WRITE_SET(l) ((old_replicas[l] | new_replicas[l]) & ~GONE(l))
#define OTHERS(l) (WRITE_SET(l) & ~ONE(l))
#define PEERS(l) ((old_voters[l] | new_voters[l] | WRITE_SET(l)) & ~GONE(l) & ~ONE(l))
#define SETTLED(l) (old_replicas[l] == new_replicas[l] && old_voters[l] == new_voters[l])
#define TIDY(l) (((new_replicas[l] | new_voters[l]) & GONE(l)) == 0)
#define LEASED(l) WITHIN(OTHERS(l), promised[l])
#define LOST (killed | silent)
#define LEADS(l) HAS(leaders, l)

/* A term is a round and its claimant. */
#define OWNER(t) ((t) & 7)
#ifdef BUG_SHARED_TERM
#define TERM_AFTER(t, l) ((t) + 8)
#else
#define TERM_AFTER(t, l) (((t) | 7) + 1 + (l))
#endif

#ifdef BUG_LEAD_UNSETTLED
#define ELIGIBLE(s) HAS(old_replicas[s] | new_replicas[s], s)
#else
#define ELIGIBLE(s) HAS(old_replicas[s] & new_replicas[s], s)
#endif

#ifdef BUG_LATE_REFUSAL
#define TRUSTS_REFUSALS(l) true
#else
#define TRUSTS_REFUSALS(l) LEASED(l)
#endif

#ifdef BUG_EARLY_RELEASE
#define ALL(l, acks) (SIZE(OTHERS(l) & ~(acks)) * 2 < SIZE(WRITE_SET(l)))
#else
#define ALL(l, acks) WITHIN(OTHERS(l), acks)
#endif

#ifdef BUG_CLAIMANT_TIE
#define WINS_TIES(l) 1
#else
#define WINS_TIES(l) HAS(established, l)
#endif

#define MARGIN(l, voters) (2 * SIZE(votes[l] & voters[l]) - SIZE(voters[l] & ~dead[l]))
#define CARRIES(l, voters) (MARGIN(l, voters) + WINS_TIES(l) > 0)
#ifdef BUG_ONE_VIEW
#define WON(l) CARRIES(l, new_voters)
#else
#define WON(l) (CARRIES(l, old_voters) && CARRIES(l, new_voters))
#endif

#ifdef BUG_GONE_NOT_BARRED
#define BARS(v) HAS(barred[v], me)
#else
#define BARS(v) (HAS(barred[v], me) || v < REPLICAS && HAS(GONE(v % REPLICAS), me))
#endif

#ifdef BUG_EARLY_LIFT
#define LIFTS true
#else
#define LIFTS HAS(unopposed, me)
#endif

/* The leader calls v, which answers neither "barred" nor, as a leader, "busy". */
#define ANSWERS(v) (HAS(PEERS(me) & ~condemned[me] & ~LOST & ~established, v) && !BARS(v))
#define FOLLOWS(v) (ANSWERS(v) && term[v] <= term[me])
#define OUTRANKS(v) \
    (ANSWERS(v) && term[v] > term[me] && (HAS(established, me) || !HAS(leaders, v)))
#define TRUSTED (WRITE_SET(me) & ~condemned[me])
#define MAY_LIFT(v) (LIFTS && barred[v] & TRUSTED && (v == me || FOLLOWS(v)))
#define INHERITED (LEASED(me) -> BELOW(REPLICAS) : 0)
#define OWES_VOTE(v) (condemned[me] && !HAS(votes[me], v))
#define MAY_COUNT(v) (HAS(PEERS(me), v) && REFUSES(v) && TRUSTS_REFUSALS(me))

#ifdef PROGRESS
#include "progress.pml"
#else
/* Anybody may be suspected at any time. A kill matters only when seen, so it happens then. */
#define MAY_CLAIM (claims > 0)
#define MAY_RESTART(v) (claims > 0 && OUTRANKS(v))
#define MAY_STREAM(v) (HAS(WRITE_SET(me), v) && FOLLOWS(v))
#define MAY_POLL(v) (OWES_VOTE(v) && FOLLOWS(v))
#define REFUSES(v) (HAS(killed, v) || kills > 0)
#define MAY_CONDEMN(v) (silences > 0 && v <= SUSPECTS && HAS(PEERS(me) & ~condemned[me], v))
#define MAY_CHANGE (views > 0)
#define MAY_RELEASE true
#ifdef ORDERLY /* Seeded bugs must show without an input that the driver would hold back. */
#define MAY_APPLY (!applied && SETTLED(me) && TIDY(me))
#else
#define MAY_APPLY (!applied)
#endif
#define SPEND(bound) bound--
#define SPEND_CLAIM claims--
#endif

/* In a leader, sets peer to any node that passes the test. It blocks if none does. */
#define TRY(test, v) :: v < NODES && LEADS(me) && test(v % NODES) -> peer = v
#define PICK(test) \
    if TRY(test, 0) TRY(test, 1) TRY(test, 2) TRY(test, 3) TRY(test, 4) TRY(test, 5) fi

/* For check --reaches. */
#define MARK(condition, line) if :: condition -> printf(line) :: else fi

byte peer, i; /* Scratch: zero between steps. */

inline forget_acks(l) {
    acked[l] = 0;
    acked_input[l] = 0;
    acked_view[l] = 0
}

inline step_down(l) {
    leaders = leaders & ~ONE(l);
    established = established & ~ONE(l);
    unopposed = unopposed & ~ONE(l);
    forget_acks(l);
    condemned[l] = 0;
    votes[l] = 0
}

/* Clears a node that will never act again, which merges states. */
inline erase(v) {
    term[v] = 0;
    barred[v] = 0;
    if
    :: v < REPLICAS ->
        step_down(v);
        old_replicas[v] = 0;
        new_replicas[v] = 0;
        old_voters[v] = 0;
        new_voters[v] = 0;
        dead[v] = 0;
        excluded[v] = 0;
        promised[v] = 0;
        holders = holders & ~ONE(v)
    :: else
    fi
}

inline kill(v) {
    kills--;
    killed = killed | ONE(v);
    erase(v)
}

inline lapse(r) {
    for (i : 0 .. REPLICAS - 1) {
        promised[i] = promised[i] & ~ONE(r)
    }
    i = 0
}

inline lead_after(t) {
    term[me] = TERM_AFTER(t, me);
    for (i : 0 .. REPLICAS - 1) {
        one_leader_a_term = i == me || !HAS(leaders, i) || term[i] != term[me];
        assert(one_leader_a_term)
    }
    i = 0;
    assert(term[me] < 128); /* Claims come to an end. */
#ifdef BUG_NO_INHERITED_LEASE
    promised[me] = 0;
#endif
    leaders = leaders | ONE(me);
    unopposed = unopposed & ~ONE(me);
    forget_acks(me)
}

/* A replica that leaves may have overwritten the others since they acknowledged. */
inline before_removing(set) {
#ifdef BUG_STALE_ACKS
    skip
#else
    if
    :: set & WRITE_SET(me) -> forget_acks(me)
    :: else
    fi
#endif
}

inline follow() {
    term[peer] = term[me];
    if
    :: peer < REPLICAS -> step_down(peer)
    :: else
    fi
}

/* The peer follows. If it is a standby, it takes the leader's state and acknowledges it. */
inline attach() {
    follow();
    if
    :: HAS(WRITE_SET(me), peer) ->
        old_replicas[peer] = old_replicas[me];
        new_replicas[peer] = new_replicas[me];
        old_voters[peer] = old_voters[me];
        new_voters[peer] = new_voters[me];
        dead[peer] = dead[me];
        excluded[peer] = excluded[me];
        holders = holders & ~ONE(peer) | HAS(holders, me) << peer;
        acked[me] = acked[me] | ONE(peer);
        acked_input[me] = acked_input[me] | HAS(holders, me) << peer;
        acked_view[me] = acked_view[me] | (SETTLED(me) -> 0 : ONE(peer));
        promised[me] = promised[me] | ONE(peer);
        promised[peer] = promised[peer] | INHERITED
    :: else
    fi
}

inline vote(v) {
    barred[v] = barred[v] | condemned[me] & WRITE_SET(me);
    votes[me] = votes[me] | ONE(v)
}

inline lift() {
    MARK(true, "reached lift\n");
    if
    :: peer != me -> follow()
    :: else
    fi;
    barred[peer] = barred[peer] & ~TRUSTED
}

inline count_death() {
    if
    :: !HAS(killed, peer) -> kill(peer)
    :: else
    fi;
    before_removing(ONE(peer));
    dead[me] = dead[me] | ONE(peer);
    condemned[me] = condemned[me] & ~ONE(peer);
    votes[me] = (condemned[me] -> votes[me] & ~ONE(peer) : 0)
}

/* By the time of a ballot against a replica, all that this leader promised has run out, and so has
 * what that replica promised to it. */
inline condemn() {
    SPEND(silences);
    condemned[me] = condemned[me] | ONE(peer);
    if
    :: HAS(WRITE_SET(me), peer) ->
        lapse(me);
        promised[me] = promised[me] & ~ONE(peer)
    :: else
    fi;
#ifdef BUG_OLD_VOTES
    votes[me] = votes[me] & ~ONE(peer);
#else
    votes[me] = 0;
#endif
#ifndef SPLIT
    vote(me)
#endif
}

inline win() {
    MARK(me != 0, "reached ballot\n");
    MARK(MARGIN(me, new_voters) == 0 && votes[me] > 1, "reached tie\n");
    MARK(!SETTLED(me), "reached joint\n");
    before_removing(condemned[me]);
    excluded[me] = excluded[me] | condemned[me];
    condemned[me] = 0;
    votes[me] = 0
}

#define ADDABLE (SPARES & ~new_replicas[me] & ~GONE(me))
#define DROPPABLE (DROPS & OTHERS(me))
#define JOINING (LATECOMERS & ~new_voters[me] & ~GONE(me))

inline change_view() {
    SPEND(views);
    promised[me] = promised[me] | ADDABLE;
    new_replicas[me] = (new_replicas[me] | ADDABLE) & ~DROPPABLE & ~GONE(me);
    new_voters[me] = (new_voters[me] | JOINING) & ~GONE(me)
}

inline settle() {
    old_replicas[me] = new_replicas[me];
    old_voters[me] = new_voters[me];
    acked_view[me] = 0
}

inline release() {
    MARK(me != 0 && told_in < term[me] && OWNER(told_in) != me, "reached takeover\n");
    MARK(me != 0 && PEERS(me) == 0, "reached alone\n");
    MARK(me == 0 && term[me] > 0, "reached comeback\n");
    MARK(HAS(SPARES, me), "reached spare\n");
    established = established | ONE(me);
    unopposed = unopposed | ONE(me);

    ousted[me] = excluded[me] & BELOW(REPLICAS);
    for (i : 0 .. REPLICAS - 1) {
        one_goes_on = !HAS(ousted[me], i) || !HAS(ousted[i], me);
        assert(one_goes_on)
    }
    i = 0;

    if
    :: !HAS(holders, me) && term[me] > lacked_in -> lacked_in = term[me]
    :: HAS(holders, me) && ALL(me, acked_input[me]) && term[me] < told_in -> told_in = term[me]
    :: else
    fi;
    one_history = lacked_in <= told_in;
    assert(one_history)
}

proctype replica(byte me) {
end:
    do
    :: d_step {
        !HAS(leaders | LOST, me) && ELIGIBLE(me) && MAY_CLAIM;
        SPEND_CLAIM;
        lead_after(term[me])
    }
    :: atomic { PICK(MAY_RESTART); d_step { SPEND(claims); lead_after(term[peer]); peer = 0 } }
    :: atomic { PICK(MAY_STREAM); d_step { attach(); peer = 0 } }
    :: atomic { PICK(MAY_POLL); d_step { attach(); vote(peer); peer = 0 } }
#ifdef SPLIT
    :: atomic { PICK(MAY_STREAM); d_step { follow(); peer = 0 } }
    :: atomic { PICK(MAY_POLL); d_step { follow(); vote(peer); peer = 0 } }
    :: d_step { me != 0 && LEADS(me) && OWES_VOTE(me); vote(me) }
#endif
    :: atomic { PICK(MAY_LIFT); d_step { lift(); peer = 0 } }
    :: atomic { PICK(MAY_COUNT); d_step { count_death(); peer = 0 } }
    :: atomic { PICK(MAY_CONDEMN); d_step { condemn(); peer = 0 } }
    :: d_step { LEADS(me) && condemned[me] && WON(me); win() }
    :: d_step {
        LEADS(me) && MAY_CHANGE && SETTLED(me) && (!TIDY(me) || ADDABLE || DROPPABLE || JOINING);
        change_view()
    }
    :: d_step { LEADS(me) && !SETTLED(me) && WITHIN(OTHERS(me), acked_view[me]); settle() }
    :: d_step { LEADS(me) && MAY_APPLY; applied = true; holders = ONE(me) }
    :: d_step { LEADS(me) && ALL(me, acked[me]) && MAY_RELEASE; release() }
    od
}

init {
    atomic {
        for (i : 0 .. STANDBYS) {
            old_replicas[i] = BELOW(STANDBYS + 1);
            new_replicas[i] = BELOW(STANDBYS + 1);
            old_voters[i] = FIRST_VOTERS;
            new_voters[i] = FIRST_VOTERS;
            promised[i] = BELOW(REPLICAS)
        }
        leaders = 1;
        established = 1;
        unopposed = 1;
        acked[0] = OTHERS(0);
        for (i : 0 .. REPLICAS - 1) {
            run replica(i)
        }
        i = 0
    }
#ifdef PROGRESS
    world()
#endif
}
