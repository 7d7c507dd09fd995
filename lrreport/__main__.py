from lrreport.cli import main

main()
