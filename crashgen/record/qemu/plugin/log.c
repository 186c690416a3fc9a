// SPDX-License-Identifier: MIT
/*
 * QEMU reports pieces: a word of a vector, a round of `rep movs`, a step of a copy. The log has
 * what the model needs, so the last event stays open, and takes in each piece that belongs to it.
 *
 * Of the accesses, the search needs only the first to each byte. Leaving the others out also
 * bounds the log of a guest that loops for ever.
 */
#include "log.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "../turn.h"
#include "calls.h"

#define SECTOR 512 /* the least; a larger unit is whole only if one call writes it */
#define KNOWN_STACKS 4096
#define GROWING_ACCESSES 3 /* the last few, since a copy or a comparison has two going at once */
#define LONGEST_ACCESS (1U << 30)

struct desk_parts log_desk;
const uint8_t *log_device;
bool log_awaits_fence;

static struct {
	struct desk_event *event; /* null if none is open */
	uint64_t code;
	uint64_t call;
	uint64_t execution;
	uint64_t rounds_left;
} last;

/* Those before it came before an event, and so may not grow. */
static uint64_t first_growing;

const char *log_start(void)
{
	struct desk_head head;
	void *desk, *device;

	if (pread(DESK_FILE, &head, sizeof(head), 0) != sizeof(head) || head.magic != DESK_MAGIC)
		return "descriptor 4 is not a worker's desk";
	if (lseek(DESK_MEMORY_FILE, 0, SEEK_END) < (off_t)head.device_size)
		return "descriptor 3 does not hold the device";
	desk = mmap(NULL, desk_size(head.device_size), PROT_READ | PROT_WRITE,
		    MAP_SHARED | MAP_NORESERVE, DESK_FILE, 0);
	device = mmap(NULL, head.device_size, PROT_READ, MAP_SHARED, DESK_MEMORY_FILE, 0);
	if (desk == MAP_FAILED || device == MAP_FAILED)
		return "cannot map the desk and the device";
	log_desk = desk_parts_of(desk, head.device_size);
	log_device = device;
	return NULL;
}

static void publish(uint64_t *count, uint64_t value)
{
	__atomic_store_n(count, value, __ATOMIC_RELEASE);
}

/* @may_join if the access can count as part of an earlier one, and so as made earlier. */
static bool add_access(uint64_t offset, unsigned int length, bool is_store, bool may_join)
{
	struct desk_head *head = log_desk.head;
	uint64_t count = head->accesses;

	for (uint64_t i = count; may_join && i > first_growing && i + GROWING_ACCESSES > count;) {
		struct desk_access *earlier = &log_desk.accesses[--i];

		if (offset - earlier->offset <= earlier->length && earlier->is_store == is_store &&
		    earlier->length < LONGEST_ACCESS) {
			if (offset + length > earlier->offset + earlier->length)
				earlier->length = offset + length - earlier->offset;
			return true;
		}
	}
	if (count == DESK_MAX_ACCESSES) {
		head->overflowed = true;
		return false;
	}
	log_desk.accesses[count] = (struct desk_access){offset, length, is_store};
	publish(&head->accesses, count + 1);
	return true;
}

/* A store that joined an earlier one would hide the loads of its bytes in between. */
static inline void touch_line(uint64_t offset, unsigned int length, bool is_store)
{
	uint64_t *touched = &log_desk.touched[offset / DESK_LINE];
	uint64_t bytes = UINT64_MAX >> (DESK_LINE - length) << offset % DESK_LINE;
	uint64_t before = *touched & bytes;

	if (before != bytes && add_access(offset, length, is_store, !is_store || !before))
		*touched |= bytes;
}

static inline void touch(uint64_t offset, unsigned int length, bool is_store)
{
	while (length && log_desk.head->watch & DESK_LOADS) {
		unsigned int room = DESK_LINE - offset % DESK_LINE;
		unsigned int part = length < room ? length : room;

		touch_line(offset, part, is_store);
		offset += part;
		length -= part;
	}
}

void log_load(uint64_t offset, unsigned int length)
{
	touch(offset, length, false);
}

static void mark_page(uint64_t offset)
{
	struct desk_head *head = log_desk.head;
	uint64_t page = offset / DESK_PAGE;

	if (log_desk.page_marks[page])
		return;
	log_desk.pages[head->stored_pages] = page;
	publish(&head->stored_pages, head->stored_pages + 1);
	log_desk.page_marks[page] = true;
}

/* Whether the log has room for one more event of any kind, with its stack. */
static bool has_room(void)
{
	if (log_desk.head->event_bytes + DESK_PAGE > DESK_EVENT_BYTES)
		log_desk.head->overflowed = true;
	return !log_desk.head->overflowed;
}

static struct desk_event *append(struct desk_event event, const void *bytes)
{
	struct desk_head *head = log_desk.head;
	struct desk_event *added = (struct desk_event *)(log_desk.events + head->event_bytes);
	uint64_t length = bytes ? event.length : 0;

	*added = event;
	if (bytes)
		memcpy(added + 1, bytes, length);
	publish(&head->event_bytes, head->event_bytes + sizeof(event) + desk_padded(length));
	return added;
}

/* The worker remembers each stack that it has been told of. We need not. */
static uint64_t name_stack(uint64_t code)
{
	static uint64_t known[KNOWN_STACKS];
	uint64_t codes[DESK_MAX_FRAMES], hash = 0;
	unsigned int count = 1;

	codes[0] = code;
	if (log_desk.head->watch & DESK_STACKS)
		count += calls_list(codes + 1, DESK_MAX_FRAMES - 1);
	for (unsigned int i = 0; i < count; i++)
		hash = desk_mix(hash + 1, codes[i]);
	if (known[hash % KNOWN_STACKS] != hash) {
		known[hash % KNOWN_STACKS] = hash;
		append((struct desk_event){.kind = DESK_STACK,
					   .stack = hash,
					   .length = count * sizeof(*codes)},
		       codes);
	}
	return hash;
}

static void open_event(uint64_t code, struct desk_event event, const void *bytes)
{
	last.event = NULL;
	if (!has_room())
		return;
	event.stack = name_stack(code);
	event.in_program = !(code & DESK_KERNEL);
	event.accesses = first_growing = log_desk.head->accesses;
	last.event = append(event, bytes);
	last.code = code;
	last.call = calls_current();
}

/*
 * The model takes a word or a sector for atomic only if one event holds it. So a copy is one event
 * however it is unrolled, a sector is never cut, and two stores to one word stay apart. Only
 * the kernel writes sectors.
 */
static bool continues_copy(const struct log_store *store)
{
	if (log_desk.head->unit > sizeof(uint64_t) && store->code & last.code & DESK_KERNEL)
		return store->offset % SECTOR || last.call == calls_current();
	return !(store->offset % sizeof(uint64_t)) && last.call == calls_current() &&
	       !((store->code ^ last.code) & DESK_KERNEL);
}

static bool joins(const struct log_store *store)
{
	const struct desk_event *event = last.event;
	bool follows, precedes;

	if (!event || event->kind != (store->streams ? DESK_STREAM : DESK_STORE))
		return false;
	follows = store->offset == event->offset + event->length && !event->descends;
	precedes = store->offset + store->length == event->offset &&
		   (event->descends || event->length == event->element);
	if (store->is_round)
		return store->code == last.code && last.rounds_left && (follows || precedes);
	if (store->execution && store->execution == last.execution)
		return follows;
	return store->streams && follows && continues_copy(store);
}

static void extend(const struct log_store *store)
{
	struct desk_event *event = last.event;
	uint8_t *bytes = (uint8_t *)(event + 1);

	if (store->length == sizeof(uint64_t))
		memcpy(bytes + event->length, log_device + store->offset, sizeof(uint64_t));
	else
		memcpy(bytes + event->length, log_device + store->offset, store->length);
	if (store->offset < event->offset) {
		event->offset = store->offset;
		event->descends = true;
	}
	event->accesses = log_desk.head->accesses;
	event->length += store->length;
	publish(&log_desk.head->event_bytes, bytes + desk_padded(event->length) - log_desk.events);
}

void log_store(const struct log_store *store)
{
	mark_page(store->offset);
	mark_page(store->offset + store->length - 1);
	touch(store->offset, store->length, true);
	if (!(log_desk.head->watch & DESK_EVENTS))
		return;

	log_awaits_fence |= store->streams;
	if (joins(store) && has_room()) {
		extend(store);
		last.rounds_left -= store->is_round;
	} else {
		open_event(store->code,
			   (struct desk_event){.kind = store->streams ? DESK_STREAM : DESK_STORE,
					       .element = store->is_round ? store->length : 0,
					       .offset = store->offset,
					       .length = store->length},
			   log_device + store->offset);
		last.rounds_left = store->is_round ? emulator_register(EMULATOR_RCX) - 1 : 0;
	}
	last.execution = store->execution;
}

/* Each clflush is a crash point of its own. The others do nothing before a fence. */
void log_flush(uint64_t code, enum desk_kind kind, uint64_t offset)
{
	struct desk_event *event = last.event;

	offset -= offset % DESK_LINE;
	log_awaits_fence = true;
	if (event && event->kind == kind && kind != DESK_CLFLUSH &&
	    offset == event->offset + event->length && last.call == calls_current())
		event->length += DESK_LINE;
	else
		open_event(code,
			   (struct desk_event){.kind = kind, .offset = offset, .length = DESK_LINE},
			   NULL);
}

void log_fence(uint64_t code, enum desk_kind kind)
{
	log_awaits_fence = false;
	open_event(code, (struct desk_event){.kind = kind}, NULL);
}

void log_flush_all(uint64_t code)
{
	log_awaits_fence = false;
	open_event(code,
		   (struct desk_event){.kind = DESK_MSYNC, .length = log_desk.head->device_size},
		   NULL);
}

static void follow_worker(int processor)
{
	static int followed = -1;

	if (processor >= 0 && processor != followed) {
		cpu_set_t one = {0};

		CPU_SET(processor, &one);
		sched_setaffinity(0, sizeof(one), &one);
		followed = processor;
	}
}

void log_hand_over(void)
{
	struct desk_head *head = log_desk.head;

	turn_give(head, DESK_WORKER);
	while (!turn_await(head, DESK_GUEST, NULL))
		;
	follow_worker(head->processor);
	last.event = NULL;
	first_growing = head->accesses;
	log_awaits_fence &= (head->watch & DESK_EVENTS) != 0;
}

void log_give_up(const char *problem)
{
	(void)snprintf(log_desk.head->problem, sizeof(log_desk.head->problem), "%s", problem);
	for (;;)
		log_hand_over();
}
