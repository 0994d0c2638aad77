# Writes the files in this folder with R's haven and openxlsx, and with Gnumeric's ssconvert.
library(haven)
library(openxlsx)

survey <- read.csv("../awkward/likert_only.csv")[1:120, ]
survey[c(3, 40, 77), "r2"] <- NA
survey[c(5, 9), "r4"] <- NA
survey <- cbind(id = sprintf("%04d", 1:120), survey)
write.csv(survey, "survey.csv", row.names = FALSE, na = "")

coded <- survey
coded$r2[c(3, 40, 77)] <- c(8, 9, 9)
coded$r4[c(5, 9)] <- c(97, 99)
coded$r2 <- labelled_spss(as.numeric(coded$r2), c(never = 1, always = 5, refused = 9), na_values = c(8, 9))
coded$r4 <- labelled_spss(as.numeric(coded$r4), c(never = 1, always = 5), na_range = c(97, 99))
coded$started <- as.Date("2024-03-01") + (0:119) %/% 10
write_sav(coded, "haven.sav")

book <- createWorkbook()
addWorksheet(book, "Notes")
writeData(book, "Notes", "Collected in March")
addWorksheet(book, "Wave 1")
writeData(book, "Wave 1", "Responses of the first wave", startCol = 2)
writeData(book, "Wave 1", survey, startCol = 2, startRow = 3)
saveWorkbook(book, "openxlsx.xlsx", overwrite = TRUE)
write.xlsx(list(First = survey[1:60, ], Second = survey[61:120, ]), "halves.xlsx")
write.xlsx(data.frame(item = paste0("q", 1:3), a = c(1.2, 0.8, 1.5), b = c(-1, 0, 1)), "items.xlsx")

for (suffix in c("xlsx", "xls", "ods")) system2("ssconvert", c("survey.csv", paste0("gnumeric.", suffix)))
