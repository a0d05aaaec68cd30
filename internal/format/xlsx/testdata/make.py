"""Writes the same table with two programs. Needs openpyxl and XlsxWriter."""
from datetime import date, datetime, time

import openpyxl
import xlsxwriter

ROWS = [
    ["id", "code", "price", "day", "at", "opens", "paid", "note"],
    [1, "00417", 0.1, date(2031, 2, 3), datetime(2031, 2, 3, 4, 5, 6, 7000), time(9, 30), True, " a\nb "],
    [2, "12", 1234567.25, date(1904, 3, 1), datetime(1999, 12, 31), time(0, 0), False, None],
]

book = openpyxl.Workbook(iso_dates=True)
book.active["A1"] = "Orders for February"
book.active.merge_cells("A1:H1")
book.active.append([])
for row in ROWS:
    book.active.append(row)
book.create_sheet("Empty")
book.save("openpyxl.xlsx")

with xlsxwriter.Workbook("xlsxwriter.xlsx", {"date_1904": True}) as book:
    sheet = book.add_worksheet()
    formats = ["General", "@", "#,##0.00", "dd.mm.yyyy", "yyyy-mm-dd hh:mm:ss.000", "h:mm AM/PM", "General", "General"]
    for y, row in enumerate(ROWS):
        for x, value in enumerate(row):
            sheet.write(y + 3, x + 2, value, book.add_format({"num_format": formats[x]}))
    lookups = book.add_worksheet("Lookups")
    lookups.write(0, 0, "unseen")
    lookups.hide()
