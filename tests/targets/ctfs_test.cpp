// SPDX-License-Identifier: MIT
/* Each check can fail: the subjects run on the real ctFS, with one function made to lie. */
#include "../fs/canonical.h"
#include "../fs/memory_machine.h"
#include "targets/ctfs/ctfs.h"

#include "ctk/ctk.h"
#include "ctk/pm.h"

#include <gtest/gtest.h>
#include <map>

namespace crashgen::fs {
namespace {

class CtfsTest : public testing::Test, Library, public MemoryMachine {
protected:
	CtfsTest()
	{
#define OFFER(name) replace(#name, name);
#define OFFER_CTU(name) OFFER(ctu_##name)
		/* clang-format off */
		CTU_FUNCTIONS(OFFER_CTU)
		RIG_FUNCTIONS(OFFER)
		OFFER(ctk_format) OFFER(ctk_open) OFFER(ctk_state_size) OFFER(ctk_recover)
		OFFER(ctk_resolve) OFFER(ctk_back) OFFER(ctk_release) OFFER(ctk_pswap)
		OFFER(ctk_free_pages) OFFER(ctk_check) OFFER(pm_copy) OFFER(pm_drain)
		/* clang-format on */
	}

	template <typename Function>
	void replace(const char *name, Function *address)
	{
		symbols_[name] = reinterpret_cast<void *>(address);
	}

	/* The rule that is broken, or "". */
	std::string outcome(const std::vector<std::string> &calls)
	{
		const auto subject = make_subject(*this, {"", canonical(calls), "sync", 0});

		crashed = false;

		auto violation = run(*subject);

		if (!violation) {
			crashed = true;
			violation = recover_and_judge(*subject);
		}
		return violation ? violation->rule : "";
	}

	std::string usual() { return outcome({"---", "create :/f 420", "append :/f 100"}); }
	std::string raw() { return outcome({"back 0 4 1", "---", "pswap 0 2 1 1"}); }

	static inline bool crashed;
	static inline int refusals;

private:
	void *symbol(const char *name) const override { return symbols_.at(name); }
	std::map<std::string, void *> symbols_;
};

TEST_F(CtfsTest, TheRealThingPasses)
{
	EXPECT_EQ(usual(), "");
	EXPECT_EQ(raw(), "");
	EXPECT_EQ(outcome({"fill :/full 0", "---", "append :/full 9000", "create :/probe 0"}), "");
}

TEST_F(CtfsTest, EachKindOfResultIsCompared)
{
	const auto after_setup = [this](const char *call) {
		return outcome({"user", "mkdir :/d 493", "open :a :/d/f 66 3565", "fwrite :a 9000",
				"open :d :/d 0 0", "symlink :f :/d/s", "---", call});
	};
	const auto lie = [&](const char *name, auto *real, auto *liar, const char *call) {
		EXPECT_EQ(after_setup(call), "") << name;
		replace(name, liar);
		EXPECT_NE(after_setup(call), "") << name;
		replace(name, real);
	};

#define LIE(name, call, ...)                                                                       \
	lie("ctu_" #name, ctu_##name,                                                              \
	    static_cast<decltype(&ctu_##name)>(                                                    \
		    [](ctu_fs *fs, [[maybe_unused]] auto a, [[maybe_unused]] auto b,               \
		       [[maybe_unused]] auto c, auto...) { return ctu_##name(fs, __VA_ARGS__); }), \
	    call)
	LIE(pwritev, "pwritev :a 0 :5,6 16", a, b, c, 0, 0);
	LIE(preadv, "preadv :a 7 :5,6", a, b, c, 8, 0);
	LIE(renameat, "renameat :d :f :d :s 1", a, b, 0);
	LIE(linkat, "linkat :d :s :/ :new 1024", a, b, 0);
	LIE(fchownat, "fchown :a 0 -1", a, -1, c, 0);
	LIE(utimensat, "utimensat :d :s 5 6 256", a, b, 0);
	LIE(fstatat, "fstatat :d :s 256", a, b, 0);
	LIE(faccessat, "faccessat :/ :/d/f 1 0", a, 8, c, nullptr);
	LIE(readlinkat, "readlinkat :d :s 9", a, b, 0);
	LIE(getdents, "getdents :d", a, b, 1);
	LIE(file_path, "fpath :a", CTU_ROOT, b, c);
#undef LIE
}

TEST_F(CtfsTest, AFailedMount)
{
	replace(
		"ctu_mount_memory",
		+[](void *image, uint64_t size, const ctu_mount_options *options, ctu_fs **fs,
		    ctu_error *error) {
			return crashed ? -EUCLEAN
				       : ctu_mount_memory(image, size, options, fs, error);
		});
	EXPECT_EQ(usual(), "recovery");
}

TEST_F(CtfsTest, AProblemInFsck)
{
	replace(
		"ctu_check", +[](ctu_fs *, ctu_problem_fn *, void *, ctu_census *) {
			return crashed ? -EUCLEAN : 0;
		});
	EXPECT_EQ(usual(), "fsck");
}

TEST_F(CtfsTest, SpaceThatDoesNotComeBack)
{
	replace(
		"ctu_unlink", +[](ctu_fs *fs, const char *path) {
			ctu_open(fs, path, O_RDONLY, 0);
			return ctu_unlink(fs, path);
		});
	EXPECT_EQ(usual(), "leak");
}

TEST_F(CtfsTest, ACallThatFailsAfterRecovery)
{
	replace(
		"ctu_open", +[](ctu_fs *fs, const char *path, int flags, mode_t mode) {
			return crashed && (flags & O_CREAT) ? -EIO
							    : ctu_open(fs, path, flags, mode);
		});
	EXPECT_EQ(usual(), "usable");
}

TEST_F(CtfsTest, AByteThatShowsOnlyOnceTheFileIsExtended)
{
	replace(
		"ctu_pread", +[](ctu_fs *fs, int fd, void *buf, size_t len, off_t offset) {
			const ssize_t got = ctu_pread(fs, fd, buf, len, offset);

			if (got > 3000)
				static_cast<uint8_t *>(buf)[3000] = poison;
			return got;
		});
	EXPECT_EQ(usual(), "contents");
}

TEST_F(CtfsTest, NoSpaceThatStatfsDoesNotJustify)
{
	replace(
		"ctu_write",
		+[](ctu_fs *, int, const void *, size_t) -> ssize_t { return -ENOSPC; });
	EXPECT_EQ(usual(), "enospc");
}

TEST_F(CtfsTest, NoSpaceFromACallThatNeedsNone)
{
	const auto on_full = [this](const std::string &call, const std::string &leave = "0") {
		return outcome({"mkdir :/d 493", "create :/f 420", "append :/f 100",
				"open :a :/f 2 420", "fill :/full " + leave, "---", call});
	};
	const auto refuse = [this](const char *name, auto *real, auto *liar, const auto &check) {
		EXPECT_EQ(check(), "") << name;
		replace(name, liar);
		EXPECT_EQ(check(), "enospc") << name;
		replace(name, real);
	};

#define REFUSE(name, ...)                                                                          \
	refuse("ctu_" #name, ctu_##name,                                                           \
	       static_cast<decltype(&ctu_##name)>([](auto... arguments) {                          \
		       return in_call ? -ENOSPC : ctu_##name(arguments...);                        \
	       }),                                                                                 \
	       [&] { return on_full(__VA_ARGS__); })
	REFUSE(unlink, "unlink :/f");
	REFUSE(rmdir, "rmdir :/d");
	REFUSE(truncate, "truncate :/f 10");
	REFUSE(truncate, "truncate :/f 100");
	REFUSE(truncate, "truncate :/f 101", "40960");
	REFUSE(ftruncate, "ftruncate :a 10");
	REFUSE(chmod, "chmod :/f 384");
	REFUSE(chown, "chown :/f -1 -1");
	REFUSE(utimens, "utimens :/f 5 6");
	REFUSE(pread, "pread :a 0 10");
	REFUSE(fsync, "fsync :a");
	REFUSE(close, "close :a");
	REFUSE(open, "open :b :/f 2 420");
#undef REFUSE
}

TEST_F(CtfsTest, TruncatesUpwardsMayUseUpTheReserve)
{
	std::vector<std::string> calls = {"fill :/full 0", "---"};

	for (int i = 0; i < 24; i++) {
		const std::string path = ":/f" + std::to_string(i);

		calls.insert(calls.begin(), {"create " + path + " 420", "append " + path + " 1"});
		calls.push_back("truncate " + path + " 1073741824");
	}
	replace(
		"ctu_truncate", +[](ctu_fs *fs, const char *path, off_t size) {
			const int result = ctu_truncate(fs, path, size);

			refusals += result == -ENOSPC;
			return result;
		});
	EXPECT_EQ(outcome(calls), "");
	EXPECT_GT(refusals, 0);
}

TEST_F(CtfsTest, ASetUpThatDoesNotFitIsBadInput)
{
	EXPECT_THROW(outcome({"create :/f 420", "append :/f 4194304", "---", "unlink :/f"}),
		     BadInput);
	EXPECT_THROW(outcome({"back 0 2000 1", "---", "pswap 0 5000 100 1"}), BadInput);
}

TEST_F(CtfsTest, AStaleByteFarPastTheEnd)
{
	replace(
		"ctu_pread", +[](ctu_fs *fs, int fd, void *buf, size_t len, off_t offset) {
			const ssize_t got = ctu_pread(fs, fd, buf, len, offset);

			if (crashed && got > 0 && offset + got > 4000000)
				static_cast<uint8_t *>(buf)[got - 1] = poison;
			return got;
		});
	EXPECT_EQ(
		outcome({"create :/f 420", "write :/f 4000000 10", "---", "truncate :/f 2200000"}),
		"contents");
}

TEST_F(CtfsTest, AWrongSwapAndASwapWithoutItsFlag)
{
	replace(
		"ctk_pswap", +[](ctk *ctk, uint64_t a, uint64_t b, uint64_t pages, uint64_t flag,
				 unsigned int flags) {
			return ctk_pswap(ctk, a, b, crashed ? pages : pages + 1, flag, flags);
		});
	EXPECT_EQ(raw(), "durability");
	replace(
		"ctk_pswap", +[](ctk *ctk, uint64_t a, uint64_t b, uint64_t pages, uint64_t,
				 unsigned int flags) {
			return ctk_pswap(ctk, a, b, pages, CTK_NO_FLAG, flags);
		});
	EXPECT_EQ(raw(), "durability");
}

TEST_F(CtfsTest, TextThatIsNotCanonicalIsBadInput)
{
	for (const char *call : {"frobnicate :/f", "append :/f", "append :/f -1", "append 1 1",
				 "unlink :%0", "unlink :%zz", "fill :/f 0", "pswap 1 2"})
		EXPECT_THROW(outcome({"---", call}), BadInput) << call;
	EXPECT_THROW(outcome({"create :/f 420"}), BadInput);
}

} // namespace
} // namespace crashgen::fs
