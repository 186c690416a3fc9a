// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <vector>

/* A workload on an image of 1 MiB. A call that starts with "1 " or "2 " is that thread's. */
inline std::string canonical(const std::vector<std::string> &calls)
{
	std::string text = "workload 1 1048576\n";

	for (const std::string &call : calls) {
		const bool threaded = call[0] == '1' || call[0] == '2';
		const std::string words = call.substr(threaded ? 2 : 0);

		if (call != "---")
			text += (threaded ? "1 " + call.substr(0, 1) : "0 0") + " :" +
				words.substr(0, words.find(' ')) + " ";
		text += words + "\n";
	}
	return text;
}
