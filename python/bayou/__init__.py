"""The launcher behind `bayou run`. The binary carries these modules, so nothing is installed.

    launcher       runs the script as `python` would
    server         starts the script's private server, and ends it
    requirements   says how to install the client that is missing
    classic        adapts the stock client to scripts written for classic Spark
    context        what is left of SparkContext without a JVM

They are all loaded before PySpark is known to be there, so they import it inside functions.
"""
