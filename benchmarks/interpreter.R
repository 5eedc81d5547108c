# Times each line of code on standard input. The protocol is described in interpreter.py.

cores <- parallel::detectCores()

read_table <- function(path, factors) {
  if (requireNamespace("data.table", quietly = TRUE)) {
    data.table::fread(path, stringsAsFactors = factors, na.strings = "", data.table = FALSE)
  } else {
    read.csv(path, stringsAsFactors = factors, na.strings = "")
  }
}

local({
  input <- file("stdin", "r")
  while (length(line <- readLines(input, n = 1))) {
    reply <- tryCatch({
      code <- parse(text = line)
      assign("answer", numeric(), globalenv())
      start <- Sys.time()
      eval(code, globalenv())
      seconds <- as.numeric(Sys.time() - start, units = "secs")
      c("@ok", sub("NA", "NaN", sprintf("%.17g", c(seconds, answer))))
    }, error = function(e) c("@failed", gsub("\\s+", " ", conditionMessage(e))))
    cat("\n", paste(reply, collapse = " "), "\n", sep = "")
    flush(stdout())
  }
})
