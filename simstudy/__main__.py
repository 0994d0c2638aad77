from simstudy.cli import main

main()
